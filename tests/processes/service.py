"""The service that the tests deploy, apart from its ASGI or WSGI plumbing.

The rolling upgrade's old workers run it too, so it keeps to names that their release has.
"""

import ctypes
import json
import os
import time
from pathlib import Path
from urllib.parse import parse_qsl

from longrun import Capacity, Kind, Limit, Longrun, Route, bearer_token, progress, single_account
from longrun.events import JobRepeated
from tests.processes.ledger import Ledger

LOOK_EVERY = 0.02

folder = Path(os.environ["SERVICE_FOLDER"])
ledger = Ledger(folder)


def note_repeats(event):
    if isinstance(event, JobRepeated):
        ledger.write("repeat", event.job_id)


settings = json.loads(os.environ["SERVICE_SETTINGS"])
by_token = bearer_token({"ann": "acme", "bob": "acme", "eve": "rival"})
longrun = Longrun(
    identify=single_account() if settings.pop("single_account", False) else by_token,
    routes=[
        Route("POST /work", Kind("work", max_running=100, cancellable=True)),
        Route("POST /single", Kind("single", max_running=1)),
        Route("POST /triple", Kind("triple", max_running=3)),
        Route("POST /uncapped", Kind("uncapped", max_running=1000)),
        Route("POST /pooled", Kind("pooled", max_running=100)),
    ],
    limits=[
        Limit("5/hour", on="GET /limited"),
        Limit("1/hour", per="ip", on="GET /by-address"),
        Capacity(2, on=["POST /pooled", "POST /plain"], error="pool_busy"),
    ],
    on_event=note_repeats,
    **settings,
)


class Task:
    """One run of a handler. Given a `gate`, it lasts until the test opens that."""

    def __init__(self, query):
        options = dict(parse_qsl(query))
        self.name = options["name"]
        self._gate = options.get("gate")
        self._size = int(options.get("size", 0))
        ledger.write("start", self.name)
        if "blocks" in options:
            # As `time.sleep` or a database driver blocks, but out of reach of gevent's patches.
            ctypes.CDLL(None).sleep(int(options["blocks"]))

    def is_held(self):
        if self._gate is None or (folder / f"{self._gate}.open").exists():
            return False
        progress(1, 2, label=self.name, phase="held")
        return True

    def block(self):
        while self.is_held():
            time.sleep(LOOK_EVERY)

    def finish(self):
        """An answer that no second run could give again."""
        ledger.write("end", self.name)
        return {"name": self.name, "pid": os.getpid(), "noise": os.urandom(8 + self._size).hex()}
