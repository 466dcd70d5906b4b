"""The service under chaos, on plain WSGI."""

import time

from longrun.wsgi import LongrunMiddleware
from tests.chaos import service


def handle(environ, start_response):
    time.sleep(service.start(environ["QUERY_STRING"]))
    body = service.end()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]


app = LongrunMiddleware(handle, service.longrun)
