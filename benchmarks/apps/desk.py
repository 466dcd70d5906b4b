"""One small app, as ASGI and as WSGI, on no framework: what it costs is nearly all longrun's.

/endless runs until it is cancelled. Any other path reads the body, and answers with as many bytes
as the `Answer-Bytes` header asks for.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from wsgiref.types import StartResponse, WSGIEnvironment

from starlette.types import Receive, Scope, Send

from benchmarks.apps.calling import Reply, call_asgi, call_wsgi, started
from benchmarks.apps.workload import service
from benchmarks.harness import Store
from longrun import asgi, progress, wsgi

ASGI, WSGI = ADAPTERS = ("ASGI", "WSGI")

_CHUNK = bytes(range(256)) * 256


def answer_of(size: int) -> dict[str, str]:
    return {"answer-bytes": str(size)}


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
    if scope["type"] == "lifespan":
        while True:
            await send({"type": (await receive())["type"] + ".complete"})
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


@dataclass
class Desk:
    """Calls the app through either adapter in the same way."""

    call: Callable[..., Reply | Awaitable[Reply]]

    async def expect(
        self,
        status: int,
        method: str,
        path: str,
        headers: Mapping[str, str] = {},
        body: bytes = b"",
    ) -> Reply:
        called = self.call(method, path, headers, body)
        reply = called if isinstance(called, Reply) else await called
        assert reply.status == status, reply
        return reply

    async def poll(self, job: Reply, status: int = 200, headers: Mapping[str, str] = {}) -> Reply:
        return await self.expect(status, "GET", f"/jobs/{job.header('x-job-id')}", headers)


async def open_desk(store: Store, adapter: str, bare: bool = False, **settings: object) -> Desk:
    if adapter == WSGI:
        app = wsgi_app if bare else wsgi.LongrunMiddleware(wsgi_app, service(store, **settings))
        return Desk(partial(call_wsgi, app))
    wrapped = asgi_app if bare else asgi.LongrunMiddleware(asgi_app, service(store, **settings))
    return Desk(partial(call_asgi, await started(wrapped)))
