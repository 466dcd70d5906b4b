"""The service on plain WSGI."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor

from longrun.wsgi import LongrunMiddleware
from tests.processes.service import Task, ledger, longrun


def handle(environ, start_response):
    answer = {"pid": os.getpid()}
    if environ["REQUEST_METHOD"] == "POST":
        task = Task(environ["QUERY_STRING"])
        task.block()
        # A pool takes no work once `atexit` has begun, so this fails in a drain that comes late.
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(task.finish).result()
    body = json.dumps(answer).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]


app = LongrunMiddleware(handle, longrun)
ledger.write("threads-at-import", threading.active_count())
