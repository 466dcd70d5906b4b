"""Starlette, and FastAPI, which is built on it."""

import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from starlette.applications import Starlette
from starlette.endpoints import HTTPEndpoint
from starlette.middleware.cors import ALL_METHODS, CORSMiddleware
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.routing import Host, Mount, Route, Router, WebSocketRoute
from starlette.staticfiles import StaticFiles

from longrun.frameworks import layers
from longrun.frameworks.routed import (
    ANYTHING,
    Routed,
    app_route,
    handlers_for,
    is_async_throughout,
    without_partials,
)
from longrun.http.framework import AppRoute

APPS = (Starlette, Router)


class Adapter(Routed):
    def __init__(self, outside: Sequence[Any], app: Any, scope: Mapping[str, Any]) -> None:
        inside, self._router = _open(app)
        middleware = [*layers.classes_of(outside), *inside]
        super().__init__(middleware)
        self.answers_preflights = CORSMiddleware in middleware
        self._root = scope.get("router", self._router)
        self.own_mount = getattr(app, "root_path", "")
        # A whole app has its own error page inside longrun already.
        self._owner = None if isinstance(app, Starlette) else scope.get("app")

    def find_routes(self) -> list[AppRoute]:
        routes = list(_routes_of(self._router))
        # A mounted app may have the same `Longrun`, whose patterns then begin at that mount.
        for _, route in _walk(self._root):
            middleware, router = _open(route.app) if _is(route, Mount, Host) else ([], None)
            if router and any(it.startswith("longrun.") for it in _modules(middleware)):
                routes += [it._replace(handler=None) for it in _routes_of(router)]
        return routes

    def handler_is_async(self, scope: Mapping[str, Any]) -> bool:
        endpoint, method = scope.get("endpoint"), scope["method"]
        endpoints = [endpoint]
        if endpoint is None or all(endpoint is not it.handler for it in self.routes()):
            router = _open(endpoint).router  # Routing is not over, and may have passed a mount.
            routes = _routes_of(router) if router else self.routes()
            endpoints = handlers_for(routes, method, self._path_of(scope))
        return bool(endpoints) and all(_is_async(it, method) for it in endpoints)

    def ends_streams_honestly(self, scope: Mapping[str, Any]) -> bool:
        return self._is_honest and id(scope.get("endpoint")) in self._honest_endpoints

    def for_jobs(self, app: Any) -> Any:
        return with_error_page(app, self._owner)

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


def _walk(router: Any, prefix: str = "", within: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each route with its whole path. A mount comes before what is in it."""
    # Later versions of FastAPI keep an included router as one route.
    flatten = getattr(sys.modules.get("fastapi.routing"), "iter_route_contexts", iter)
    for route in flatten(router.routes):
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


def _modules(middleware: list[Any]) -> list[str]:
    return [getattr(it, "__module__", "") for it in middleware]


def _is_function(endpoint: Any) -> bool:
    return inspect.isroutine(without_partials(endpoint))


def _methods_of(endpoint: Any) -> list[str] | None:
    if getattr(endpoint, "dispatch", None) is not HTTPEndpoint.dispatch:
        return None
    return [it for it in (*ALL_METHODS, "QUERY") if hasattr(endpoint, it.lower())]


def _is_async(endpoint: Any, method: str) -> bool:
    if inspect.isclass(endpoint) and issubclass(endpoint, HTTPEndpoint):
        name = "get" if method == "HEAD" and not hasattr(endpoint, "head") else method.lower()
        endpoint = getattr(endpoint, name, None)
    return is_async_throughout(endpoint) or inspect.isasyncgenfunction(endpoint)
