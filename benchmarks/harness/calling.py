"""Calls ASGI and WSGI apps as a server would, with no socket."""

import asyncio
import io
import sys
from collections.abc import Iterable, MutableMapping, Sequence
from typing import Any
from wsgiref.types import WSGIApplication

from starlette.types import ASGIApp

Headers = Sequence[tuple[bytes, bytes]]

TOKEN = "benchmark-token"
ORDER = b'{"customer":"c_1042","items":[{"sku":"A-17","count":2},{"sku":"B-4","count":1}]}'
JSON = b"application/json"

_USUAL_HEADERS = [(b"host", b"127.0.0.1"), (b"user-agent", b"benchmarks"), (b"accept", b"*/*")]
_CHUNK = 1 << 16


def keyed(number: int) -> Headers:
    return [(b"idempotency-key", b"key-%032d" % number)]


class Reply:
    """What an app answered. Only a body's start is kept, so a large one takes no memory here."""

    __slots__ = ("headers", "size", "start", "status")

    def __init__(self) -> None:
        self.status = self.size = 0
        self.headers: Iterable[tuple[Any, Any]] = ()
        self.start = b""

    def header(self, name: str) -> str:
        for found, value in self.headers:
            if found.lower() in (name, name.encode()):
                return value.decode() if isinstance(value, bytes) else str(value)
        return ""

    def __repr__(self) -> str:
        return f"<{self.status} {self.start[:200]!r}>"


async def call_asgi(
    app: ASGIApp,
    method: str,
    path: str,
    headers: Headers = (),
    body: bytes = b"",
    media_type: bytes = JSON,
    token: str = TOKEN,
) -> Reply:
    reply, sent = Reply(), 0

    async def receive() -> dict[str, Any]:
        nonlocal sent
        if sent and sent >= len(body):
            await asyncio.Future()  # The client stays connected.
        chunk = body[sent : sent + _CHUNK]
        sent += _CHUNK
        return {"type": "http.request", "body": chunk, "more_body": sent < len(body)}

    async def send(message: MutableMapping[str, Any]) -> None:
        if message["type"] == "http.response.start":
            reply.status, reply.headers = message["status"], message["headers"]
        else:
            chunk = message.get("body", b"")
            reply.start, reply.size = reply.start or chunk, reply.size + len(chunk)

    scope = {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.4"},
        "http_version": "1.1",
        "scheme": "http",
        "method": method,
        "path": path,
        "root_path": "",
        "query_string": b"",
        "client": ("127.0.0.1", 50000),
        "server": ("127.0.0.1", 80),
        "headers": [
            *_USUAL_HEADERS,
            (b"authorization", b"Bearer " + token.encode()),
            (b"content-type", media_type),
            (b"content-length", b"%d" % len(body)),
            *headers,
        ],
    }
    await app(scope, receive, send)
    return reply


def call_wsgi(
    app: WSGIApplication,
    method: str,
    path: str,
    headers: Headers = (),
    body: bytes = b"",
    media_type: bytes = JSON,
    token: str = TOKEN,
) -> Reply:
    reply = Reply()

    def start_response(status: str, headers: list[tuple[str, str]], _: object = None, /) -> Any:
        reply.status, reply.headers = int(status[:3]), headers

    environ = {
        "REQUEST_METHOD": method,
        "SCRIPT_NAME": "",
        "PATH_INFO": path,
        "QUERY_STRING": "",
        "SERVER_NAME": "127.0.0.1",
        "SERVER_PORT": "80",
        "SERVER_PROTOCOL": "HTTP/1.1",
        "REMOTE_ADDR": "127.0.0.1",
        "CONTENT_TYPE": media_type.decode(),
        "CONTENT_LENGTH": str(len(body)),
        "HTTP_HOST": "127.0.0.1",
        "HTTP_USER_AGENT": "benchmarks",
        "HTTP_ACCEPT": "*/*",
        "HTTP_AUTHORIZATION": "Bearer " + token,
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "http",
        "wsgi.input": io.BytesIO(body),
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": False,
        "wsgi.run_once": False,
    }
    for name, value in headers:
        environ["HTTP_" + name.decode().upper().replace("-", "_")] = value.decode()
    chunks = app(environ, start_response)
    for chunk in chunks:
        reply.start, reply.size = reply.start or chunk, reply.size + len(chunk)
    if hasattr(chunks, "close"):
        chunks.close()
    return reply
