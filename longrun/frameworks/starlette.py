"""Starlette, and FastAPI, which is built on it."""

import inspect
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import anyio.lowlevel
from starlette.applications import Starlette
from starlette.endpoints import HTTPEndpoint
from starlette.middleware.cors import ALL_METHODS, CORSMiddleware
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.routing import Host, Match, Mount, Route, Router, WebSocketRoute
from starlette.staticfiles import StaticFiles

from longrun.frameworks import layers
from longrun.frameworks.detours import PASSED_AS, RouterGuard
from longrun.frameworks.probe import PROBE, ask_inside
from longrun.frameworks.routed import (
    ANYTHING,
    Routed,
    app_route,
    handlers_for,
    is_async_throughout,
    name_for,
    parts_of_class,
    without_partials,
)
from longrun.http.framework import AppRoute
from longrun.http.stream_types import is_stream_type

T = TypeVar("T")
APPS = (Starlette, Router)
_ENDED_BY = "longrun.ended_by"  # In a job's scope: a list for the endpoint that ends its answer.


class OuterEnd:
    """`install` puts it outside the app's own middleware, whose classes are `between`."""

    def __init__(self, entry: Any, inner: "InnerEnd", between: list[Any]) -> None:
        self.entry = entry
        self.app = inner  # So that no closure among them hides the router.
        self.between = between

    def __call__(self, scope: Any, receive: Any, send: Any) -> Any:
        if scope["type"] == "http":
            scope[PASSED_AS] = (scope["method"], scope["path"], scope.get("root_path"))
        return self.entry(scope, receive, send)


class InnerEnd(RouterGuard):
    """And this inside it."""

    cure = "name that middleware in install(app, lr, outside=[...])"

    def __init__(self, app: Any) -> None:
        self.app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if PROBE in scope:
            await scope.pop(PROBE)(scope, receive, send)
            return
        if PASSED_AS in scope:
            reached = (scope["method"], scope["path"], scope.get("root_path"))
            if scope[PASSED_AS] != reached:
                self.refuse_detour(self._target(*scope[PASSED_AS]), self._target(*reached))
        if _ENDED_BY in scope:
            send = _noting_the_end(scope, send)
        await self.app(scope, receive, send)

    def _target(self, method: str, path: str, mount: str | None) -> tuple[str, str]:
        return method, self.host.site.framework.path_below(mount, path) if mount else path


def _noting_the_end(scope: Any, send: Any) -> Any:
    headers: Any = ()

    async def note_and_send(message: Any) -> None:
        nonlocal headers
        if message["type"] == "http.response.start":
            headers = message.get("headers", ())
        elif message["type"] == "http.response.body" and not message.get("more_body"):
            if not message.get("body") and any(
                name == b"content-type" and is_stream_type(value) for name, value in headers
            ):
                # FastAPI ends a stream whose generator has raised, in a task that this cancels.
                await anyio.lowlevel.checkpoint()
                await anyio.lowlevel.checkpoint_if_cancelled()
            scope[_ENDED_BY].append(scope.get("endpoint"))
        await send(message)

    return note_and_send


class Adapter(Routed):
    def __init__(self, outside: Sequence[Any], app: Any, scope: Mapping[str, Any]) -> None:
        inside, self._router = _open(app)
        ends = next((it for it in outside if isinstance(it, OuterEnd)), None)
        middleware = [*layers.classes_of(outside), *(ends.between if ends else ()), *inside]
        super().__init__(middleware)
        self.answers_preflights = CORSMiddleware in middleware
        self._root = scope.get("router", self._router)
        self.own_mount = getattr(app, "root_path", "")
        # A whole app has its own error page inside longrun already.
        self._owner = None if isinstance(app, Starlette) else scope.get("app")
        self._entry = ends and ends.entry
        self.has_probe = ends is not None

    def find_routes(self) -> list[AppRoute]:
        routes = list(_routes_of(self._router))
        # A mounted app may have the same `Longrun`, whose patterns then begin at that mount.
        for _, route in _walk(self._root):
            middleware, router = _open(route.app) if _is(route, Mount, Host) else ([], None)
            if router and layers.has_longrun(middleware):
                routes += [it._replace(handler=None) for it in _routes_of(router)]
        return routes

    def route_tables(self) -> list[Any]:
        routers, tables = [self._router], {}
        while routers:
            if id(routes := routers.pop().routes) not in tables:
                tables[id(routes)] = routes
                routers += filter(None, map(_router_behind, routes))
        return list(tables.values())

    def parts_of(self, endpoint: Any, method: str) -> list[Any]:
        if inspect.isclass(endpoint) and issubclass(endpoint, HTTPEndpoint):
            return parts_of_class(endpoint, method, name_for(endpoint, method), "dispatch")
        return [endpoint]

    def parts_at(self, method: str, path: str) -> list[Any] | None:
        return self._parts({"headers": []}, method, path) if self._goes_by_path else None

    async def parts_for(self, request: Any) -> list[Any]:
        return self._parts({"headers": request.native["headers"]}, request.method, request.path)

    def _parts(self, scope: dict[str, Any], method: str, path: str) -> list[Any]:
        scope |= {"type": "http", "method": method, "path": path, "query_string": b""}
        endpoint = _endpoint_in(self._router, scope)
        if endpoint is None and method == "HEAD":  # FastAPI falls back on the `GET`.
            endpoint = _endpoint_in(self._router, {**scope, "method": "GET"})
        return self.parts_of(endpoint, method)

    @cached_property
    def _goes_by_path(self) -> bool:
        routes = [getattr(it, "original_route", it) for _, it in _walk(self._router)]
        return not any(isinstance(it, Host) for it in routes) and all(
            type(it).matches.__module__ in ("starlette.routing", "fastapi.routing") for it in routes
        )

    async def around_identify(self, request: Any, ask: Callable[[], Awaitable[T]]) -> T:
        return await (ask() if self._entry is None else ask_inside(self._entry, request, ask))

    def handler_is_async(self, scope: Mapping[str, Any]) -> bool:
        endpoint, method = scope.get("endpoint"), scope["method"]
        endpoints = [endpoint]
        if endpoint is None or all(endpoint is not it.handler for it in self.routes()):
            router = _open(endpoint).router  # Routing is not over, and may have passed a mount.
            routes = _routes_of(router) if router else self.routes()
            endpoints = handlers_for(routes, method, self._path_of(scope))
        return bool(endpoints) and all(_is_async(it, method) for it in endpoints)

    def ends_streams_honestly(self, scope: Mapping[str, Any]) -> bool:
        if self._entry is not None:
            return any(id(it) in self._honest_endpoints for it in scope[_ENDED_BY])
        return self._is_honest and id(scope.get("endpoint")) in self._honest_endpoints

    def for_jobs(self, app: Any) -> Any:
        app = with_error_page(app, self._owner)
        return app if self._entry is None else partial(_listening_for_the_end, app)

    @cached_property
    def _honest_endpoints(self) -> dict[int, Any]:
        honest, suspects, suspect_mounts = {}, [], []
        for path, route in _walk(self._router):
            if _is(route, Mount, Host):
                if layers.may_end_broken_streams(_open(route.app)[0]):
                    suspect_mounts.append(path)
            elif _is(route, Route):
                own = layers.classes_of(layers.layers_of(route.app))
                if any(map(layers.is_relay, own)) or path.startswith(tuple(suspect_mounts)):
                    suspects.append(id(route.endpoint))
                elif _is_function(route.endpoint) or inspect.isclass(route.endpoint):
                    honest[id(route.endpoint)] = route.endpoint
        return {key: it for key, it in honest.items() if key not in suspects}


def _listening_for_the_end(app: Any, scope: Any, receive: Any, send: Any) -> Any:
    scope[_ENDED_BY] = []
    return app(scope, receive, send)


def with_error_page(app: Any, owner: Any) -> Any:
    """Starlette's error page, and Sentry's hook, stand further out than a job's error gets."""
    if not isinstance(owner, Starlette):
        return app
    if "sentry_sdk" in sys.modules:
        app = partial(_reporting_to_sentry, app)
    pages = [it for key, it in owner.exception_handlers.items() if key in (500, Exception)]
    if not pages and not owner.debug:
        return app
    return ServerErrorMiddleware(app, pages[-1] if pages else None, owner.debug)


async def _reporting_to_sentry(app: Any, scope: Any, receive: Any, send: Any) -> None:
    try:
        await app(scope, receive, send)
    except Exception as error:  # If Sentry also reads the log, it drops the second report.
        sys.modules["sentry_sdk"].capture_exception(error)
        raise


class _Stack(NamedTuple):
    middleware: list[Any]
    router: Any  # None if the app is something else.


def _open(app: Any) -> _Stack:
    found = layers.layers_of(app)
    for depth, layer in enumerate(found):
        if isinstance(layer, APPS):
            router = getattr(layer, "router", layer)
            around = [*found[:depth], *layers.layers_of(router.middleware_stack)]
            middleware = layers.classes_of(it for it in around if it is not router)
            middleware += [it.cls for it in getattr(layer, "user_middleware", ())]
            return _Stack(middleware, router)
    return _Stack(layers.classes_of(found), None)


def _flattened(router: Any) -> Iterator[Any]:
    """Later versions of FastAPI keep an included router as one route."""
    flatten = getattr(sys.modules.get("fastapi.routing"), "iter_route_contexts", iter)
    yield from flatten(router.routes)


def _router_behind(route: Any) -> Any:
    is_mount = isinstance(route, Mount | Host)
    return _open(route.app).router if is_mount else getattr(route, "original_router", None)


def _endpoint_in(router: Any, scope: dict[str, Any]) -> Any:
    for route in _flattened(router):
        match, more = route.matches(dict(scope))
        if match is Match.FULL:
            if not _is(route, Mount, Host):
                return more.get("endpoint")
            middleware, inner = _open(route.app)
            if layers.has_longrun(middleware):
                return None
            return _endpoint_in(inner, {**scope, **more}) if inner else route.app
    return None


def _walk(router: Any, prefix: str = "", within: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each route with its whole path. A mount comes before what is in it."""
    for route in _flattened(router):
        path = prefix + (getattr(route, "path", None) or "")
        yield path, route
        inner = _open(route.app).router if _is(route, Mount, Host) else None
        if inner and id(inner) not in within:  # An app may be mounted in itself.
            yield from _walk(inner, path, (*within, id(inner)))


def _routes_of(router: Any) -> Iterator[AppRoute]:
    yield from _fallbacks(router, "")
    for path, route in _walk(router):
        if _is(route, Route):
            yield app_route(path, route.methods or _methods_of(route.endpoint), route.endpoint)
        elif _is(route, WebSocketRoute):
            yield app_route(path, None)
        elif not _is(route, Mount, Host):
            yield app_route(f"{path}/{ANYTHING}", None, route)
        elif (stack := _open(route.app)).router is None:
            handler = None if isinstance(route.app, StaticFiles) else route.app
            yield app_route(f"{path}/{ANYTHING}", None, handler)
        else:
            yield from _fallbacks(stack.router, path)


def _fallbacks(router: Any, prefix: str) -> Iterator[AppRoute]:
    if router.default != router.not_found:
        yield app_route(f"{prefix}/{ANYTHING}", None, router.default)


def _is(route: Any, *kinds: type) -> bool:
    return isinstance(getattr(route, "original_route", route), kinds)


def _is_function(endpoint: Any) -> bool:
    return inspect.isroutine(without_partials(endpoint))


def _methods_of(endpoint: Any) -> list[str] | None:
    if getattr(endpoint, "dispatch", None) is not HTTPEndpoint.dispatch:
        return None
    return [it for it in (*ALL_METHODS, "QUERY") if hasattr(endpoint, it.lower())]


def _is_async(endpoint: Any, method: str) -> bool:
    if inspect.isclass(endpoint) and issubclass(endpoint, HTTPEndpoint):
        endpoint = getattr(endpoint, name_for(endpoint, method) or "", None)
    return is_async_throughout(endpoint) or inspect.isasyncgenfunction(endpoint)
