"""Litestar."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from litestar import Litestar
from litestar.exceptions import HTTPException
from litestar.handlers import HTTPRouteHandler
from litestar.routes import ASGIRoute, HTTPRoute
from litestar.utils import normalize_path

from longrun.engine.run import note_error
from longrun.frameworks import layers
from longrun.frameworks.probe import ask_inside
from longrun.frameworks.routed import ANYTHING, Routed, app_route, handlers_for, is_async_throughout
from longrun.http.framework import AppRoute

T = TypeVar("T")
APPS = (Litestar,)
# Litestar runs middleware only on its routes, so `install` adds one on which to ask `identify`.
PROBE_PATH = "/.longrun/identify"


class Adapter(Routed):
    def __init__(self, outside: Sequence[Any], app: Litestar, scope: Mapping[str, Any]) -> None:
        super().__init__(layers.classes_of(outside))
        self.answers_preflights = app.cors_config is not None
        self.has_probe = any(it.path == PROBE_PATH for it in app.routes)
        self._app = app
        if _note_error not in app.after_exception:
            app.after_exception.append(_note_error)
        self._entry = outside[0] if outside else app

    def find_routes(self) -> list[AppRoute]:
        return [it for route in self._app.routes for it in _routes_of(route)]

    def route_tables(self) -> list[Any]:
        return [self._app.routes]

    def parts_of(self, handler: Any, method: str) -> list[Any]:
        if not isinstance(handler, HTTPRouteHandler):
            return [handler.fn]
        function = getattr(handler.fn, "func", handler.fn)  # It wraps one that runs on a thread.
        return [function, type(getattr(function, "__self__", None))]  # Its controller.

    def parts_at(self, method: str, path: str) -> list[Any]:
        route: Any = self._app.asgi_router.handle_routing
        try:
            return self.parts_of(route(path=normalize_path(path), method=method)[1], method)
        except HTTPException:
            return []

    async def around_identify(self, request: Any, ask: Callable[[], Awaitable[T]]) -> T:
        if not self.has_probe:
            return await ask()
        path = request.mount() + PROBE_PATH
        own = {"method": "GET", "path": path, "raw_path": path.encode()}
        return await ask_inside(self._entry, request, ask, own)

    def path_below(self, mount: str, path: str) -> str:
        """Litestar routes on what follows the prefix, wherever in the path it stands."""
        return "/" + path.split(mount, 1)[-1].lstrip("/")

    def handler_is_async(self, scope: Mapping[str, Any]) -> bool:
        handlers = (
            [scope["route_handler"]]
            if "route_handler" in scope
            else handlers_for(self.routes(), scope["method"], self._path_of(scope))
        )
        return bool(handlers) and all(
            isinstance(it, HTTPRouteHandler) and is_async_throughout(it.fn) for it in handlers
        )

    def ends_streams_honestly(self, scope: Mapping[str, Any]) -> bool:
        handler = scope.get("route_handler")
        if not self._is_honest or not isinstance(handler, HTTPRouteHandler):
            return False
        return not layers.may_end_broken_streams(map(_class_of, handler.resolve_middleware()))


def _class_of(middleware: Any) -> Any:
    """Litestar takes a class, a factory, an instance, or a `DefineMiddleware` of the first two."""
    middleware = getattr(middleware, "middleware", middleware)
    return middleware if isinstance(middleware, type) else type(middleware)


def _routes_of(route: Any) -> Iterator[AppRoute]:
    if isinstance(route, HTTPRoute):
        for handler in route.route_handlers:
            yield app_route(route.path, handler.http_methods, handler)
    elif isinstance(route, ASGIRoute):
        path = f"{route.path}/{ANYTHING}" if route.route_handler.is_mount else route.path
        yield app_route(path, None, route.route_handler)
    else:
        yield app_route(route.path, None)


async def _note_error(error: Exception, scope: object) -> None:
    if getattr(error, "status_code", 500) >= 500:  # It also hears of each refusal.
        note_error(error)
