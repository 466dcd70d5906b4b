"""One small app, as ASGI and as WSGI, on no framework: what it costs is nearly all longrun's.

/endless runs until it is cancelled. Any other path reads the body, and answers with as many bytes
as the `Answer-Bytes` header asks for.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from starlette.types import Receive, Scope, Send

from benchmarks.harness.calling import Headers, Reply, call_asgi, call_wsgi
from benchmarks.harness.checks import require
from longrun import Longrun, asgi, progress, wsgi

ASGI, WSGI = ADAPTERS = ("ASGI", "WSGI")
AT_ONCE: Headers = [(b"prefer", b"respond-async")]

_CHUNK = bytes(range(256)) * 256


def answer_of(size: int) -> Headers:
    return [(b"answer-bytes", b"%d" % size)]


async def endless() -> None:
    progress(0)
    await asyncio.Future()


def blocking_endless() -> None:
    while True:
        progress(0)
        time.sleep(0.0005)


def _chunks(size: int) -> Iterator[bytes]:
    return (_CHUNK[: size - offset] for offset in range(0, size, len(_CHUNK)))


async def asgi_app(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["path"] == "/endless":
        await endless()
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200, "headers": []})
    for chunk in _chunks(int(dict(scope["headers"]).get(b"answer-bytes", 0))):
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body", "body": b""})


def wsgi_app(environ: WSGIEnvironment, start_response: StartResponse) -> Iterator[bytes]:
    if environ["PATH_INFO"] == "/endless":
        blocking_endless()
    while environ["wsgi.input"].read(len(_CHUNK)):
        pass
    start_response("200 OK", [])
    return _chunks(int(environ.get("HTTP_ANSWER_BYTES", 0)))


class Desk:
    """Calls the app through either adapter in the same way. Without `longrun`, calls it bare."""

    def __init__(self, adapter: str, longrun: Longrun | None) -> None:
        self._call: Callable[..., Reply | Awaitable[Reply]]
        if adapter == ASGI:
            wrapped = asgi.LongrunMiddleware(asgi_app, longrun) if longrun else asgi_app
            self._call = partial(call_asgi, wrapped)
        else:
            app = wsgi.LongrunMiddleware(wsgi_app, longrun) if longrun else wsgi_app
            self._call = partial(call_wsgi, app)

    async def expect(self, status: int, method: str, path: str, *args: Any, **given: Any) -> Reply:
        called = self._call(method, path, *args, **given)
        reply = called if isinstance(called, Reply) else await called
        require(reply.status == status, "another status", status, reply)
        return reply

    async def poll(self, earlier: Reply, status: int = 200, **given: Any) -> Reply:
        return await self.expect(status, "GET", job_path(earlier), **given)

    async def cancel(self, earlier: Reply) -> None:
        await self.expect(410, "DELETE", job_path(earlier), [(b"prefer", b"wait=10")])


def job_path(reply: Reply) -> str:
    return f"/jobs/{reply.header('x-job-id')}"
