"""The time that a rate limit for each credential adds to a request."""

import inspect
from functools import partial
from typing import Any

import flask
import flask_limiter
import ratelimit
import ratelimit.backends.redis
import ratelimit.backends.simple
import slowapi
import slowapi.middleware
import throttled.contrib.flask
from starlette.requests import Request
from starlette.types import Scope

from benchmarks.apps.calling import call_asgi, call_wsgi, started
from benchmarks.apps.workload import QUOTA, RATE, Orders, assert_counted, service
from benchmarks.floors.limits import limited_asgi, limited_wsgi
from benchmarks.harness import BARE, FLOOR, MEMORY, REDIS, Side, Store, Trial, contest, settled
from benchmarks.peers.decisions import THROTTLED_QUOTA, throttled_store
from benchmarks.peers.keyed_requests import Build, one_connection
from longrun import Limit, asgi, wsgi


async def requests(build: Build, trial: Trial, figures: bool = True) -> int:
    app = await settled(build(orders := Orders(), trial.store))
    call = call_asgi if any(map(inspect.iscoroutinefunction, (app, app.__call__))) else call_wsgi
    if call is call_asgi:
        await started(app)
    steps = await trial.time(lambda _: call(app, "GET", "/orders"))
    assert orders.runs == steps
    if figures:
        reply = await settled(call(app, "GET", "/orders"))
        remaining = reply.header("x-ratelimit-remaining") or reply.header("ratelimit-remaining")
        assert_counted(steps + 1, remaining)
    return steps


def longrun_asgi(orders: Orders, store: Store) -> Any:
    return asgi.LongrunMiddleware(orders.starlette(), service(store, limits=[Limit(RATE)]))


def longrun_wsgi(orders: Orders, store: Store) -> Any:
    return wsgi.LongrunMiddleware(orders.flask(), service(store, limits=[Limit(RATE)]))


def slowapi_limiter(store: Store, **more: Any) -> slowapi.Limiter:
    def credential(request: Request) -> str:
        return request.headers["authorization"]

    return slowapi.Limiter(credential, storage_uri=store.plain_url, headers_enabled=True, **more)


def slowapi_decorator(orders: Orders, store: Store) -> Any:
    return orders.starlette(slowapi_limiter(store).limit(RATE))


def slowapi_middleware(orders: Orders, store: Store) -> Any:
    app = orders.starlette()
    app.state.limiter = slowapi_limiter(store, default_limits=[RATE])
    app.add_middleware(slowapi.middleware.SlowAPIASGIMiddleware)
    return app


async def with_asgi_ratelimit(trial: Trial) -> None:
    async def credential(scope: Scope) -> tuple[str, str]:
        values = (value for name, value in scope["headers"] if name == b"authorization")
        return next(values).decode(), "default"

    def build(orders: Orders, _: Store) -> Any:
        rules: Any = {"^/": [ratelimit.Rule(month=QUOTA)]}
        return ratelimit.RateLimitMiddleware(orders.starlette(), credential, backend, rules)

    backend: Any = ratelimit.backends.simple.MemoryBackend()  # type: ignore[no-untyped-call]
    if trial.store.kind == REDIS:
        backend = ratelimit.backends.redis.RedisBackend(client := one_connection(trial.store))
    steps = await requests(build, trial, figures=False)
    # It sends no figures, so its count is read from its store.
    if trial.store.kind == REDIS:
        assert_counted(steps, await client.get(*await client.keys()))
    else:
        assert_counted(steps, *(it.count for it in backend.blocks["/orders"].values()))


def _flask_credential() -> str:
    return flask.request.headers["authorization"]


def throttled_flask(orders: Orders, store: Store, using: str) -> Any:
    settings = {"store": throttled_store(store), "using": using, "key_func": _flask_credential}
    limiter = throttled.contrib.flask.Limiter(THROTTLED_QUOTA, **settings)
    limiter.init_app(app := orders.flask(limiter.limit()))
    return app


def flask_limiter_app(orders: Orders, store: Store) -> Any:
    url = store.plain_url
    limiter = flask_limiter.Limiter(_flask_credential, storage_uri=url, headers_enabled=True)
    limiter.init_app(app := orders.flask(limiter.limit(RATE)))
    return app


_ASGI: dict[str, Side] = {
    "longrun": partial(requests, longrun_asgi),
    FLOOR: partial(requests, lambda orders, store: limited_asgi(orders.starlette(), store)),
    BARE: partial(requests, lambda orders, _: orders.starlette(), figures=False),
}
_SLOWAPI = _ASGI | {
    "slowapi, decorator": partial(requests, slowapi_decorator),
    "slowapi, middleware": partial(requests, slowapi_middleware),
}
_RATELIMIT = _ASGI | {"asgi-ratelimit": with_asgi_ratelimit}
_WSGI: dict[str, Side] = {
    "longrun": partial(requests, longrun_wsgi),
    FLOOR: partial(requests, lambda orders, store: limited_wsgi(orders.flask(), store)),
    "throttled-py, GCRA": partial(requests, partial(throttled_flask, using="gcra")),
    "throttled-py, fixed window": partial(requests, partial(throttled_flask, using="fixed_window")),
    "Flask-Limiter": partial(requests, flask_limiter_app),
    BARE: partial(requests, lambda orders, _: orders.flask(), figures=False),
}

ROWS = [
    contest("limited ASGI request", MEMORY, 8, _SLOWAPI),
    contest("limited ASGI request", REDIS, 5, _SLOWAPI),
    contest("limited ASGI request, peer sends no headers", MEMORY, 2, _RATELIMIT),
    contest("limited ASGI request, peer sends no headers", REDIS, 2, _RATELIMIT),
    contest("limited WSGI request", MEMORY, 4, _WSGI),
    contest("limited WSGI request", REDIS, 2.5, _WSGI),
]
