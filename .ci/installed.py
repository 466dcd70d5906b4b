"""Checks an install with no extra: it has the files named, and a key runs once on each adapter."""

import asyncio
import sys
from importlib.metadata import files
from wsgiref.util import setup_testing_defaults

from longrun import Longrun, Route, asgi, single_account, wsgi

runs = []


def service(name):
    return Longrun(f"sqlite:///{name}.db", identify=single_account(), routes=[Route("/")])


def wsgi_app(environ, start_response):
    runs.append("wsgi")
    start_response("200 OK", [])
    return [b"done"]


async def asgi_app(scope, receive, send):
    runs.append("asgi")
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": b"done"})


def call_wsgi(app):
    environ = {"REQUEST_METHOD": "POST", "HTTP_IDEMPOTENCY_KEY": "one-order"}
    setup_testing_defaults(environ)
    return b"".join(app(environ, lambda *_: None))


async def call_asgi(app):
    scope = {"type": "http", "method": "POST", "path": "/", "query_string": b""}
    scope["headers"] = [(b"idempotency-key", b"one-order")]
    received, sent = asyncio.Queue(), asyncio.Queue()
    received.put_nowait({"type": "http.request"})
    await app(scope, received.get, sent.put)
    return b"".join(sent.get_nowait().get("body", b"") for _ in range(sent.qsize()))


missing = set(sys.argv[1:]) - set(map(str, files("longrun")))
assert sys.argv[1:] and not missing, f"not installed: {sorted(missing)}"

on_wsgi = wsgi.LongrunMiddleware(wsgi_app, service("wsgi"))
on_asgi = asgi.LongrunMiddleware(asgi_app, service("asgi"))
for _ in range(2):
    assert call_wsgi(on_wsgi) == asyncio.run(call_asgi(on_asgi)) == b"done"
assert runs == ["wsgi", "asgi"], runs
print(f"Python {sys.version.split()[0]}: {len(sys.argv[1:])} files, and both adapters answer")
