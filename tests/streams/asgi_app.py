"""A server's app, whose sse-starlette stream takes a second and a half."""

import json
import os

from longrun import Longrun, Route, single_account
from tests.streams import apps

model = apps.Model()
model.reset(count=30, pause=0.05)
model.go_on.set()
settings = json.loads(os.environ["SERVICE_SETTINGS"])
longrun = Longrun(**settings, identify=single_account(), routes=[Route("/chat")])
app = apps.sse_starlette(model, longrun)
