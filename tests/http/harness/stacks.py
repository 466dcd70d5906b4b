"""Both adapters around the least of apps, called with no server between."""

import io
from contextlib import contextmanager
from http.client import responses
from urllib.parse import unquote, unquote_to_bytes
from wsgiref.util import setup_testing_defaults
from wsgiref.validate import validator

import anyio.to_thread
from anyio.from_thread import start_blocking_portal

from longrun import asgi, wsgi
from tests.http.harness.app import Call, run_sync
from tests.http.harness.messages import Response


def as_wsgi(app):
    def application(environ, start_response):
        headers = {
            key.removeprefix("HTTP_").replace("_", "-").lower(): value
            for key, value in environ.items()
            if key.startswith(("HTTP_", "CONTENT_"))
        }
        body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        call = Call(environ["REQUEST_METHOD"], environ["PATH_INFO"], headers, body, is_async=False)
        reply = run_sync(app.handle(call))
        start_response(f"{reply.status} {responses[reply.status]}", list(reply.headers))
        return [reply.body] if isinstance(reply.body, bytes) else reply.body

    return application


def as_asgi(app):
    async def application(scope, receive, send):
        if scope["type"] != "http":
            raise NotImplementedError(scope["type"])
        pieces, more = [], True
        while more:
            message = await receive()
            pieces.append(message["body"])
            more = message["more_body"]
        headers = dict(_as_text(scope["headers"]))
        call = Call(scope["method"], scope["path"], headers, b"".join(pieces), is_async=True)
        reply = await app.handle(call)
        start = {"status": reply.status, "headers": _as_bytes(reply.headers)}
        await send({"type": "http.response.start", **start})
        if isinstance(reply.body, bytes):
            await send({"type": "http.response.body", "body": reply.body})
            return
        for piece in reply.body:
            await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body"})

    return application


@contextmanager
def wsgi_stack(app, longrun):
    """PEP 3333 is checked on both sides of longrun."""
    served = validator(wsgi.LongrunMiddleware(validator(as_wsgi(app)), longrun))

    def send(sent):
        started, written = [], []
        answer = served(
            _environ_of(sent), lambda *start: started.append(start[:2]) or written.append
        )
        try:
            body = b"".join([*written, *answer])
        finally:
            answer.close()
        [(status, headers)] = started
        return Response(int(status[:3]), headers, body)

    try:
        yield send
    finally:
        longrun.close()


@contextmanager
def asgi_stack(backend, app, longrun):
    served = asgi.LongrunMiddleware(as_asgi(app), longrun)
    with start_blocking_portal(backend) as portal:
        try:
            yield lambda sent: portal.call(_call_asgi, served, sent)
        finally:
            portal.call(longrun.aclose)


def _environ_of(sent):
    path, _, query = sent.target.partition("?")
    environ = {
        "REQUEST_METHOD": sent.method,
        "SCRIPT_NAME": unquote_to_bytes(sent.mount).decode("latin-1"),
        "PATH_INFO": unquote_to_bytes(path).decode("latin-1"),
        "QUERY_STRING": query,
        "REMOTE_ADDR": sent.peer,
        "wsgi.input": io.BytesIO(sent.body) if sent.pieces is None else _Upload(sent.pieces),
        "wsgi.input_terminated": True,
        "wsgi.multithread": True,
        **(sent.native or {}),
    }
    for name, value in sent.headers:
        key = name.upper().replace("-", "_")
        key = key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"
        environ[key] = f"{environ[key]},{value}" if key in environ else value
    setup_testing_defaults(environ)
    return environ


class _Upload(io.RawIOBase):
    def __init__(self, pieces):
        self._pieces = iter(pieces)
        self._unread = b""

    def read(self, size):
        self._unread = self._unread or next(self._pieces, b"")
        piece, self._unread = self._unread[:size], self._unread[size:]
        return piece


async def _call_asgi(served, sent):
    path, _, query = sent.target.partition("?")
    scope = {
        "type": "http",
        "asgi": {"version": "3.0"},
        "method": sent.method,
        "root_path": unquote(sent.mount),
        "path": unquote(sent.mount + path),
        "query_string": query.encode("latin-1"),
        "headers": _as_bytes(sent.headers),
        "client": (sent.peer, 50000) if sent.peer else None,
        **(sent.native or {}),
    }
    pieces = None if sent.pieces is None else iter(sent.pieces)
    messages = []

    async def receive():
        if pieces is None:
            return {"type": "http.request", "body": sent.body, "more_body": False}
        try:
            piece = await anyio.to_thread.run_sync(next, pieces, b"", abandon_on_cancel=True)
        except EOFError:
            return {"type": "http.disconnect"}
        return {"type": "http.request", "body": piece, "more_body": bool(piece)}

    async def send(message):
        messages.append(message)

    await served(scope, receive, send)
    start, *bodies = messages
    assert [it.get("more_body", False) for it in bodies] == [True] * len(bodies[1:]) + [False]
    assert all(name == name.lower() for name, _ in start["headers"])
    body = b"".join(it.get("body", b"") for it in bodies)
    return Response(start["status"], _as_text(start["headers"]), body)


def _as_bytes(headers):
    return [(name.lower().encode(), value.encode("latin-1")) for name, value in headers]


def _as_text(headers):
    return [(name.decode(), value.decode("latin-1")) for name, value in headers]
