"""`?method=fork` starts a child in that way, terminates it, and answers with its exit code."""

import json
import multiprocessing
import time
from urllib.parse import parse_qsl

from longrun.wsgi import LongrunMiddleware
from tests.processes import wsgi_app
from tests.processes.service import longrun


def compute(ready):
    ready.set()
    sum(range(10**11))  # One long call into C, during which no handler written in Python runs.


def handle(environ, start_response):
    query = dict(parse_qsl(environ["QUERY_STRING"]))
    if "method" not in query:
        return wsgi_app.handle(environ, start_response)
    context = multiprocessing.get_context(query["method"])
    ready = context.Event()
    child = context.Process(target=compute, args=[ready])
    child.start()
    if "at_once" not in query:
        ready.wait(30)
        time.sleep(0.05)
    child.terminate()
    child.join(float(query["patience"]))
    body = json.dumps({"exit": child.exitcode}).encode()
    child.kill()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]


app = LongrunMiddleware(handle, longrun)
