"""A request with an idempotency key: the time added to the first, and a replay's whole time."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import idemkit
import redis.asyncio
from idemkit.backends.postgres import init_pg
from idempotency_header_middleware import IdempotencyHeaderMiddleware
from idempotency_header_middleware.backends import MemoryBackend, RedisBackend

from benchmarks.apps.calling import ORDER, call_asgi, keyed, started
from benchmarks.apps.workload import Decorator, Orders, service, undecorated
from benchmarks.floors.flows import KeyedRequests
from benchmarks.harness import (
    BARE,
    FLOOR,
    MEMORY,
    POSTGRES,
    REDIS,
    Side,
    Store,
    Trial,
    contest,
    settled,
)
from benchmarks.harness.turns import Row
from longrun import Route
from longrun.asgi import LongrunMiddleware

Build = Callable[[Orders, Store], Any]


async def first_requests(build: Build, trial: Trial, remembers: bool = True) -> None:
    app = await started(await settled(build(orders := Orders(), trial.store)))
    steps = await trial.time(lambda number: call_asgi(app, "POST", "/orders", keyed(number), ORDER))
    if remembers:
        repeat = await call_asgi(app, "POST", "/orders", keyed(steps - 1), ORDER)
        assert repeat.start == b'{"order":%d}' % steps, repeat
    assert orders.runs == steps


async def replays(build: Build, trial: Trial) -> None:
    app, key = await started(await settled(build(orders := Orders(), trial.store))), keyed(0)

    async def replay(_: int) -> None:
        reply = await call_asgi(app, "POST", "/orders", key, ORDER)
        assert reply.start == b'{"order":1}', reply

    await replay(0)
    await trial.time(replay)
    assert orders.runs == 1


async def caller_alone(trial: Trial) -> None:
    """Making up a request and taking in its answer is the server's work, on neither side."""

    async def answer(scope: object, receive: Any, send: Any) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": ()})
        await send({"type": "http.response.body", "body": b"{}"})

    key = keyed(0)
    await trial.time(lambda _: call_asgi(answer, "POST", "/orders", key, ORDER))


def with_longrun(orders: Orders, store: Store) -> Any:
    return LongrunMiddleware(orders.starlette(), service(store, routes=[Route("POST /orders")]))


def floor(orders: Orders, store: Store) -> Any:
    return KeyedRequests(orders.starlette(), store)


def idemkit_config(local_cache: bool = False) -> idemkit.HttpConfig:
    return idemkit.HttpConfig(
        scope=lambda request: request.headers["authorization"], use_local_cache=local_cache
    )


def with_idemkit(
    orders: Orders, store: Store, local_cache: bool = False, decorate: Decorator = undecorated
) -> Any:
    logging.getLogger("idemkit").setLevel(logging.ERROR)  # It warns against its memory store.
    if store.kind == REDIS:
        backend: Any = idemkit.RedisBackend(one_connection(store))
    else:
        # Each claim scans all its records. On this clock they expire at once: its best case.
        backend = idemkit.InMemoryBackend(clock=lambda: orders.runs * 1e6)
    config = idemkit_config(local_cache)
    return idemkit.IdempotencyMiddleware(orders.starlette(decorate), backend=backend, config=config)


async def idemkit_on_postgres(
    orders: Orders, store: Store, decorate: Decorator = undecorated
) -> Any:
    async def skip_reset(connection: object) -> None:
        """asyncpg would make one more trip each time a connection goes back to its pool."""

    await init_pg(store.plain_url)
    backend = idemkit.PostgresBackend.from_url(store.plain_url, min_size=1, reset=skip_reset)
    config = idemkit_config()
    return idemkit.IdempotencyMiddleware(orders.starlette(decorate), backend=backend, config=config)


def with_idempotency_header(orders: Orders, store: Store) -> Any:
    backend = RedisBackend(one_connection(store)) if store.kind == REDIS else MemoryBackend()
    return IdempotencyHeaderMiddleware(orders.starlette(), backend)


def one_connection(store: Store) -> Any:
    """redis-py's fastest way for a single caller: it skips the pool."""
    return redis.asyncio.Redis.from_url(store.plain_url, single_connection_client=True)


_FIRST: dict[str, Side] = {
    "longrun": partial(first_requests, with_longrun),
    "asgi-idempotency-header": partial(first_requests, with_idempotency_header),
    "idemkit": partial(first_requests, with_idemkit),
    FLOOR: partial(first_requests, floor),
    BARE: partial(first_requests, lambda orders, _: orders.starlette(), remembers=False),
}
_REPLAY: dict[str, Side] = {
    "longrun": partial(replays, with_longrun),
    "idemkit": partial(replays, with_idemkit),
    "(asgi-idempotency-header)": partial(replays, with_idempotency_header),
    FLOOR: partial(replays, floor),
    BARE: caller_alone,
}
_CACHED = partial(replays, partial(with_idemkit, local_cache=True))


def _on_postgres(work: str, usual: dict[str, Side], side: Callable[..., Any]) -> Row:
    peer = partial(side, idemkit_on_postgres)
    sides = {name: usual[name] for name in ("longrun", FLOOR, BARE)} | {"idemkit": peer}
    return contest(work, POSTGRES, 2, sides)


ROWS = [
    contest("first keyed request", MEMORY, 2, _FIRST),
    contest("first keyed request", REDIS, 2, _FIRST),
    contest("replay, whole time", MEMORY, 2, {**_REPLAY, "idemkit, local cache": _CACHED}),
    # From its local cache a replay never reaches Redis, and only the same process has it.
    contest("replay, whole time", REDIS, 2, {**_REPLAY, "(idemkit, local cache)": _CACHED}),
    _on_postgres("first keyed request", _FIRST, first_requests),
    _on_postgres("replay, whole time", _REPLAY, replays),
]
