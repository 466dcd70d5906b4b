"""The time that a rate limit for each credential adds to a request."""

from collections.abc import Callable
from functools import partial
from typing import Any
from wsgiref.types import WSGIApplication

import flask
import flask_limiter
import ratelimit
import ratelimit.backends.redis
import ratelimit.backends.simple
import redis.asyncio
import slowapi
import slowapi.middleware
import throttled.contrib.flask
from starlette.requests import Request
from starlette.types import ASGIApp, Scope

from benchmarks.harness.bench import MEMORY, REDIS, kind_of
from benchmarks.harness.calling import Reply, call_asgi, call_wsgi
from benchmarks.harness.rows import Contest
from benchmarks.harness.timing import AsyncScript, Script, Side
from benchmarks.peers.limiters import THROTTLED_QUOTA, throttled_store
from benchmarks.workload import QUOTA, RATE, Orders, require_counted, service
from longrun import Limit, asgi, wsgi


async def asgi_requests(build: Callable[[Orders, str], ASGIApp], store: str) -> AsyncScript:
    orders = Orders()
    app = build(orders, store)
    steps = yield lambda _: call_asgi(app, "GET", "/orders")
    orders.require_runs(steps)
    require_counted(steps + 1, _remaining(await call_asgi(app, "GET", "/orders")))


def wsgi_requests(build: Callable[[Orders, str], WSGIApplication], store: str) -> Script:
    orders = Orders()
    app = build(orders, store)
    steps = yield lambda _: call_wsgi(app, "GET", "/orders")
    orders.require_runs(steps)
    require_counted(steps + 1, _remaining(call_wsgi(app, "GET", "/orders")))


async def _bare_asgi(store: str) -> AsyncScript:
    orders = Orders()
    app = orders.starlette()
    orders.require_runs((yield lambda _: call_asgi(app, "GET", "/orders")))


def _bare_wsgi(store: str) -> Script:
    orders = Orders()
    app = orders.flask()
    orders.require_runs((yield lambda _: call_wsgi(app, "GET", "/orders")))


def _remaining(reply: Reply) -> str:
    return reply.header("x-ratelimit-remaining") or reply.header("ratelimit-remaining")


def longrun_asgi(orders: Orders, store: str) -> ASGIApp:
    return asgi.LongrunMiddleware(orders.starlette(), service(store, limits=[Limit(RATE)]))


def longrun_wsgi(orders: Orders, store: str) -> WSGIApplication:
    return wsgi.LongrunMiddleware(orders.flask(), service(store, limits=[Limit(RATE)]))


def slowapi_limiter(store: str, **settings: Any) -> slowapi.Limiter:
    def credential(request: Request) -> str:
        return request.headers["authorization"]

    return slowapi.Limiter(credential, storage_uri=store, headers_enabled=True, **settings)


def slowapi_decorator(orders: Orders, store: str) -> ASGIApp:
    return orders.starlette(slowapi_limiter(store).limit(RATE))


def slowapi_middleware(orders: Orders, store: str) -> ASGIApp:
    app = orders.starlette()
    app.state.limiter = slowapi_limiter(store, default_limits=[RATE])
    app.add_middleware(slowapi.middleware.SlowAPIASGIMiddleware)
    return app


async def with_asgi_ratelimit(store: str) -> AsyncScript:
    async def credential(scope: Scope) -> tuple[str, str]:
        values = (value for name, value in scope["headers"] if name == b"authorization")
        return next(values).decode(), "default"

    backend: Any = ratelimit.backends.simple.MemoryBackend()  # type: ignore[no-untyped-call]
    if kind_of(store) == REDIS:
        client: Any = redis.asyncio.Redis.from_url(store, single_connection_client=True)
        backend = ratelimit.backends.redis.RedisBackend(client)
    orders, rules = Orders(), [ratelimit.Rule(month=QUOTA)]
    app = ratelimit.RateLimitMiddleware(orders.starlette(), credential, backend, {"^/": rules})
    steps = yield lambda _: call_asgi(app, "GET", "/orders")
    orders.require_runs(steps)
    # It sends no figures, so its count is read from its store.
    if kind_of(store) == REDIS:
        require_counted(steps, await client.get(*await client.keys()))
    else:
        require_counted(steps, *(it.count for it in backend.blocks["/orders"].values()))


def _flask_credential() -> str:
    return flask.request.headers["authorization"]


def throttled_flask(orders: Orders, store: str, using: str) -> WSGIApplication:
    settings = {"store": throttled_store(store), "using": using, "key_func": _flask_credential}
    limiter = partial(throttled.contrib.flask.Limiter, THROTTLED_QUOTA, **settings)
    return orders.flask(lambda app: limiter(app=app).limit())


def flask_limiter_app(orders: Orders, store: str) -> WSGIApplication:
    limiter = flask_limiter.Limiter(_flask_credential, storage_uri=store, headers_enabled=True)

    def limit(app: flask.Flask) -> Any:
        limiter.init_app(app)
        return limiter.limit(RATE)

    return orders.flask(limit)


def _asgi(name: str, build: Callable[[Orders, str], ASGIApp]) -> Side:
    return Side(name, partial(asgi_requests, build))


def _wsgi(name: str, build: Callable[[Orders, str], WSGIApplication]) -> Side:
    return Side(name, partial(wsgi_requests, build))


_SLOWAPI = [
    _asgi("slowapi, decorator", slowapi_decorator),
    _asgi("slowapi, middleware", slowapi_middleware),
]
_FLASK_PEERS = [
    _wsgi("throttled-py, GCRA", partial(throttled_flask, using="gcra")),
    _wsgi("throttled-py, fixed window", partial(throttled_flask, using="fixed_window")),
    _wsgi("Flask-Limiter", flask_limiter_app),
]
_ASGI = _asgi("longrun", longrun_asgi)
_WSGI = _wsgi("longrun", longrun_wsgi)
_BARE_ASGI = Side("the bare app", _bare_asgi)
_BARE_WSGI = Side("the bare app", _bare_wsgi)
_RATELIMIT = [Side("asgi-ratelimit", with_asgi_ratelimit)]
_NO_HEADERS = "limited ASGI request, peer sends no headers"

ROWS = [
    Contest("limited ASGI request", MEMORY, 8, _ASGI, _SLOWAPI, bare=_BARE_ASGI),
    Contest("limited ASGI request", REDIS, 2.5, _ASGI, _SLOWAPI, bare=_BARE_ASGI),
    Contest(_NO_HEADERS, MEMORY, 2, _ASGI, _RATELIMIT, bare=_BARE_ASGI),
    Contest(_NO_HEADERS, REDIS, 2, _ASGI, _RATELIMIT, bare=_BARE_ASGI),
    Contest("limited WSGI request", MEMORY, 4, _WSGI, _FLASK_PEERS, bare=_BARE_WSGI),
    Contest("limited WSGI request", REDIS, 2, _WSGI, _FLASK_PEERS, bare=_BARE_WSGI),
]
