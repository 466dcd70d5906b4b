"""One stream of events: bare, behind longrun, and through resumable-stream. And its reader."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from benchmarks.apps.calling import TOKEN
from benchmarks.harness import Store

SSE = "text/event-stream"
_gates: dict[str, asyncio.Event] = {}


async def _events(request: Request) -> AsyncIterator[str]:
    """The first, and once its readers are there the rest. Each says when it was made."""
    asked = request.query_params
    pause, padding = float(asked.get("pause", 0)), "x" * int(asked.get("size", 10))
    gate = _gates.setdefault(asked["name"], asyncio.Event())
    yield "data: first\n\n"
    await gate.wait()
    del _gates[asked["name"]]
    for _ in range(int(asked["count"])):
        await asyncio.sleep(pause)
        yield f"data: {time.monotonic():.6f} {padding}\n\n"


async def _go(request: Request) -> Response:
    for gate in _gates.values():
        gate.set()
    return Response()


def _app(handler: Any) -> Starlette:
    app = Starlette()
    app.add_route("/chat", handler, methods=["POST"])
    app.add_route("/go", _go, methods=["POST"])
    return app


def bare() -> Starlette:
    async def chat(request: Request) -> Response:
        return StreamingResponse(_events(request), media_type=SSE)

    return _app(chat)


def with_longrun(store: Store) -> object:
    from benchmarks.apps.workload import service
    from longrun import Kind, Route
    from longrun.asgi import LongrunMiddleware

    routes = [Route("POST /chat", Kind("chat", max_running=1000))]
    return LongrunMiddleware(bare(), service(store, routes=routes))


def with_resumable_stream(store: Store) -> Starlette:
    import resumable_stream
    from resumable_stream.redis_adapter import RedisPublisher, RedisSubscriber

    # Its default pool would refuse the connections that 200 streams take.
    publisher = RedisPublisher(store.plain_url + "?max_connections=1000")
    subscriber = RedisSubscriber(store.plain_url)
    streams = resumable_stream.create_resumable_stream_context(
        publisher=publisher, subscriber=subscriber
    )

    async def chat(request: Request) -> Response:
        await publisher.connect()
        await subscriber.connect()
        name = request.query_params["name"]
        events = await streams.resumable_stream(name, lambda: _events(request))
        assert events is not None
        return StreamingResponse(events, media_type=SSE)

    return _app(chat)


class Reader:
    """A plain socket, which costs the benchmark little of the cores that it shares."""

    async def open(self, port: int, path: str, name: str = "") -> "Reader":
        self._in, self._out = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
        head = f"POST {path} HTTP/1.1\r\nHost: api\r\nAuthorization: Bearer {TOKEN}\r\n"
        self._out.write(f"{head}Idempotency-Key: {name}\r\nConnection: close\r\n\r\n".encode())
        start = await self._in.readuntil(b"data: first" if name else b"\r\n\r\n")
        assert start.startswith(b"HTTP/1.1 200"), start
        return self

    async def count(self) -> int:
        """The events that follow, counted by a letter that no chunk's size or id has."""
        found = 0
        while piece := await self._in.read(1 << 20):
            found += piece.count(b"t")
        self.close()
        return found

    async def delays(self) -> list[float]:
        found = []
        while line := await self._in.readline():
            if line.startswith(b"data: "):
                found.append(time.monotonic() - float(line.split()[1]))
        self.close()
        return found

    def close(self) -> None:
        self._out.close()


async def reader_of(port: int, name: str, **asked: float) -> Reader:
    query = "".join(f"&{key}={value}" for key, value in asked.items())
    return await Reader().open(port, f"/chat?name={name}{query}", name)


async def go(port: int) -> None:
    (await Reader().open(port, "/go")).close()
