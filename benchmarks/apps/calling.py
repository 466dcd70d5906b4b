"""Calls ASGI and WSGI apps as a server would, with no socket."""

import asyncio
import io
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any
from wsgiref.types import WSGIApplication
from wsgiref.util import setup_testing_defaults

from starlette.types import ASGIApp, Message

TOKEN = "benchmark-token"
SIGNED_IN = {"authorization": f"Bearer {TOKEN}"}
ORDER = b'{"customer":"c_1042","items":[{"sku":"A-17","count":2},{"sku":"B-4","count":1}]}'


@cache
def _wsgi_name(header: str) -> str:
    return ("" if header == "content-type" else "HTTP_") + header.upper().replace("-", "_")


_CHUNK = 1 << 16
_USUAL = {"host": "127.0.0.1", "user-agent": "benchmarks", "accept": "*/*", **SIGNED_IN}
_USUAL["content-type"] = "application/json"
_ASGI_HEADERS = {name.encode(): value.encode() for name, value in _USUAL.items()}
_VERSIONS = {"version": "3.0", "spec_version": "2.4"}
_SCOPE: dict[str, Any] = {"type": "http", "asgi": _VERSIONS, "http_version": "1.1"}
_SCOPE |= {"scheme": "http", "root_path": "", "query_string": b""}
_SCOPE |= {"client": ("127.0.0.1", 50000), "server": ("127.0.0.1", 80)}
_ENVIRON: dict[str, Any] = {_wsgi_name(name): value for name, value in _USUAL.items()}
setup_testing_defaults(_ENVIRON)
_ENVIRON |= {"REMOTE_ADDR": "127.0.0.1", "QUERY_STRING": "", "wsgi.multithread": True}
_lifespans: list[object] = []  # The event loop holds its tasks only weakly.


def keyed(number: int) -> dict[str, str]:
    return {"idempotency-key": f"key-{number:032}"}


def json_of(size: int) -> bytes:
    row = b'{"name": "Zo\\u00eb", "id": 1042, "price": 19.90}'
    return b"[%s]" % b", ".join([row] * (size // (len(row) + 2)))


class Reply:
    """What an app answered. Only a body's start is kept, so a large one takes no memory here."""

    status = size = 0
    headers: Iterable[tuple[Any, Any]] = ()
    start = b""

    def header(self, name: str) -> str:
        for found, value in self.headers:
            if found.lower() in (name, name.encode()):
                return value.decode() if isinstance(value, bytes) else str(value)
        return ""

    def __repr__(self) -> str:
        return f"<{self.status} {self.start[:200]!r}>"


async def started(app: ASGIApp) -> ASGIApp:
    """The app, once its lifespan has started. That stays open until the process ends."""
    to_app: asyncio.Queue[Message] = asyncio.Queue()
    from_app: asyncio.Queue[Message] = asyncio.Queue()
    to_app.put_nowait({"type": "lifespan.startup"})
    scope = {"type": "lifespan", "asgi": _VERSIONS, "state": {}}
    _lifespans.append(asyncio.ensure_future(app(scope, to_app.get, from_app.put)))
    message = await asyncio.wait_for(from_app.get(), 30)
    assert message["type"] == "lifespan.startup.complete", message
    return app


async def call_asgi(
    app: ASGIApp, method: str, path: str, headers: Mapping[str, str] = {}, body: bytes = b""
) -> Reply:
    reply, sent = Reply(), 0

    async def receive() -> Message:
        nonlocal sent
        if sent and sent >= len(body):
            await asyncio.Future()  # The client stays connected.
        chunk = body[sent : sent + _CHUNK]
        sent += _CHUNK
        return {"type": "http.request", "body": chunk, "more_body": sent < len(body)}

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            reply.status, reply.headers = message["status"], message["headers"]
        else:
            chunk = message.get("body", b"")
            reply.start, reply.size = reply.start or chunk, reply.size + len(chunk)

    fields = {**_ASGI_HEADERS, b"content-length": b"%d" % len(body)}
    for name, value in headers.items():
        fields[name.encode()] = value.encode()
    scope = {**_SCOPE, "method": method, "path": path, "headers": list(fields.items())}
    await app(scope, receive, send)
    return reply


def call_wsgi(
    app: WSGIApplication, method: str, path: str, headers: Mapping[str, str] = {}, body: bytes = b""
) -> Reply:
    reply = Reply()

    def start_response(status: str, headers: list[tuple[str, str]], _: object = None, /) -> Any:
        reply.status, reply.headers = int(status[:3]), headers

    environ = {**_ENVIRON, "REQUEST_METHOD": method, "PATH_INFO": path}
    environ["CONTENT_LENGTH"], environ["wsgi.input"] = str(len(body)), io.BytesIO(body)
    for name, value in headers.items():
        environ[_wsgi_name(name)] = value
    chunks = app(environ, start_response)
    for chunk in chunks:
        reply.start, reply.size = reply.start or chunk, reply.size + len(chunk)
    if hasattr(chunks, "close"):
        chunks.close()
    return reply
