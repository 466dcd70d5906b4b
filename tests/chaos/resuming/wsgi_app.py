"""The resumable service on plain WSGI."""

import time

from longrun import step
from longrun.wsgi import LongrunMiddleware
from tests.chaos.resuming import service


def work(name, seconds):
    result = service.work(name)
    time.sleep(seconds)
    return result


def handle(environ, start_response):
    steps = service.begin(environ["QUERY_STRING"])
    body = service.answer(
        [step(name, work, name, seconds, repeatable=it) for name, seconds, it in steps]
    )
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]


app = LongrunMiddleware(handle, service.longrun)
