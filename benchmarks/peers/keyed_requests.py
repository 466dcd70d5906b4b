"""A request with an idempotency key: the time added to the first, and a replay's whole time."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import idemkit
import redis.asyncio
from idempotency_header_middleware import IdempotencyHeaderMiddleware
from idempotency_header_middleware.backends import MemoryBackend, RedisBackend
from starlette.types import ASGIApp

from benchmarks.harness.bench import MEMORY, REDIS, kind_of
from benchmarks.harness.calling import ORDER, call_asgi, keyed
from benchmarks.harness.checks import require
from benchmarks.harness.rows import Contest
from benchmarks.harness.timing import AsyncScript, Side
from benchmarks.workload import Orders, service
from longrun import Route
from longrun.asgi import LongrunMiddleware

Build = Callable[[Orders, str], ASGIApp]


async def first_requests(build: Build, store: str, remembers: bool = True) -> AsyncScript:
    orders = Orders()
    app = build(orders, store)
    steps = yield lambda number: call_asgi(app, "POST", "/orders", keyed(number), ORDER)
    if remembers:
        repeat = await call_asgi(app, "POST", "/orders", keyed(steps - 1), ORDER)
        require(repeat.start == b'{"order":%d}' % steps, "the last answer again", repeat)
    orders.require_runs(steps)


async def replays(build: Build, store: str) -> AsyncScript:
    orders = Orders()
    app, key = build(orders, store), keyed(0)
    await call_asgi(app, "POST", "/orders", key, ORDER)

    async def replay(_: int) -> None:
        reply = await call_asgi(app, "POST", "/orders", key, ORDER)
        if reply.start != b'{"order":1}':
            require(False, "the first answer again", reply)

    yield replay
    orders.require_runs(1)


def with_longrun(orders: Orders, store: str, **settings: Any) -> ASGIApp:
    longrun = service(store, routes=[Route("POST /orders")], **settings)
    return LongrunMiddleware(orders.starlette(), longrun)


def idemkit_config(local_cache: bool = False) -> idemkit.HttpConfig:
    return idemkit.HttpConfig(
        scope=lambda request: request.headers["authorization"], use_local_cache=local_cache
    )


def with_idemkit(orders: Orders, store: str, local_cache: bool = False) -> Any:
    logging.getLogger("idemkit").setLevel(logging.ERROR)  # It warns against its memory store.
    if kind_of(store) == REDIS:
        backend: Any = idemkit.RedisBackend(_one_connection(store))
    else:
        # Each claim scans all its records. On this clock they expire at once: its best case.
        backend = idemkit.InMemoryBackend(clock=lambda: orders.runs * 1e6)
    config = idemkit_config(local_cache)
    app: Any = orders.starlette()
    return idemkit.IdempotencyMiddleware(app, backend=backend, config=config)


def with_idempotency_header(orders: Orders, store: str) -> Any:
    backend = RedisBackend(_one_connection(store)) if kind_of(store) == REDIS else MemoryBackend()
    return IdempotencyHeaderMiddleware(orders.starlette(), backend)


def _one_connection(store: str) -> redis.asyncio.Redis:
    return redis.asyncio.Redis.from_url(store, single_connection_client=True)


def _first_request(store: str) -> Contest:
    peers = [
        Side("asgi-idempotency-header", partial(first_requests, with_idempotency_header)),
        Side("idemkit", partial(first_requests, with_idemkit)),
    ]
    ours = Side("longrun", partial(first_requests, with_longrun))
    bare = partial(first_requests, lambda orders, _: orders.starlette(), remembers=False)
    return Contest("first keyed request", store, 2, ours, peers, bare=Side("the bare app", bare))


def _replay(store: str) -> Contest:
    judged = [Side("idemkit", partial(replays, with_idemkit))]
    shown = [Side("asgi-idempotency-header", partial(replays, with_idempotency_header))]
    # From its local cache a replay never reaches Redis, and only the same process has it.
    cached = partial(replays, partial(with_idemkit, local_cache=True))
    (shown if store == REDIS else judged).append(Side("idemkit, local cache", cached))
    ours, caller = Side("longrun", partial(replays, with_longrun)), Side("caller", _caller_alone)
    return Contest("replay, whole time", store, 2, ours, judged, shown, bare=caller)


async def _caller_alone(store: str) -> AsyncScript:
    """Making up a request and taking in its answer is the server's work, on neither side."""
    key = keyed(0)

    async def answer(scope: object, receive: Any, send: Any) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": ()})
        await send({"type": "http.response.body", "body": b"{}"})

    yield lambda _: call_asgi(answer, "POST", "/orders", key, ORDER)


ROWS = [row(store) for row in (_first_request, _replay) for store in (MEMORY, REDIS)]
