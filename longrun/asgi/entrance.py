"""How a stored request gets into an ASGI app."""

from itertools import takewhile
from typing import Any
from urllib.parse import quote

from longrun.asgi.job import AsgiJob
from longrun.asgi.request import ORIGIN, AsgiRequest
from longrun.asgi.types import App, Message, Receive, Scope, Send
from longrun.frameworks.layers import layers_of, may_rewrite_paths
from longrun.http.request import Request, Site
from longrun.http.stored_request import StoredRequest
from longrun.runtime.loops import current_runtime

_FROM_THE_SERVER = ("asgi", "http_version", "path", "raw_path", "root_path", "client", "server")


class AsgiEntrance:
    """`scope` is the lifespan's or the first request's, as it reached `middleware`."""

    capture = AsgiJob

    def __init__(self, middleware: App, scope: Scope) -> None:
        self.runtime = current_runtime()
        # A request's state may hold its caller, who must not pass for the job's.
        self._state = scope.get("state", {}) if scope["type"] == "lifespan" else {}
        self._around = {name: scope[name] for name in ("app", "router") if name in scope}
        app = scope.get("app")
        is_inside = any(
            it is middleware for it in layers_of(getattr(app, "middleware_stack", None))
        )
        is_inside |= any(_is_ours(it.cls) for it in getattr(app, "user_middleware", ()))
        is_mounted = "app_root_path" in scope and scope.get("router") is getattr(app, "router", 0)
        self._is_mounted = is_mounted and not is_inside
        self._middleware = middleware
        self._front: Any = app if is_inside or is_mounted else middleware
        # Then all middleware adds its part again, and an old one must not stand in for a refusal.
        self._is_outermost = is_mounted or (is_inside and "app_root_path" not in scope)

    def front(self, site: Site) -> Any:
        return self._front

    def note_origins(self) -> None:
        stack, around = self._stack(), self._layers_around()
        # Behind a mount or a closure, there may be more middleware than can be seen.
        is_needed = may_rewrite_paths(around) or len(around) == len(layers_of(stack))
        if is_needed and stack is not None and not isinstance(stack, _NotingOrigins):
            self._front.middleware_stack = _NotingOrigins(stack)

    def _layers_around(self) -> list[Any]:
        return list(takewhile(lambda it: it is not self._middleware, layers_of(self._stack())))

    def _stack(self) -> Any:
        return getattr(self._front, "middleware_stack", None)

    def requests(self, site: Site, stored: StoredRequest) -> list[Request]:
        path, native = stored.mount + stored.path, stored.native
        origin = native.get(ORIGIN) if self._stack() else None
        around = self._layers_around()
        if origin is None and native.get("type") == "http" and may_rewrite_paths(around):
            return []
        scope: dict[str, Any] = {
            "type": "http",
            "asgi": {"version": "3.0"},
            "http_version": "1.1",
            "method": stored.method,
            "scheme": stored.scheme,
            "root_path": stored.mount,
            "path": path,
            "raw_path": quote(path).encode(),
            "query_string": stored.query,
            "headers": list(stored.headers.items()),
            "client": (stored.peer, 0) if stored.peer else None,
            "server": None,
        }
        if origin is not None:
            scope |= {"root_path": "", **origin}
        elif native.get("type") == "http":
            names = native.keys() & _FROM_THE_SERVER if self._is_outermost else native.keys()
            scope |= {"root_path": "", **{name: native[name] for name in names - {ORIGIN}}}
            if self._is_mounted:
                scope["root_path"] = native.get("app_root_path", "")
            elif "app_root_path" in native:
                scope["app_root_path"] = native["app_root_path"]
        scope |= {name: tuple(scope[name]) for name in ("client", "server") if scope[name]}
        scope["path"] = stored.rewritten_from or scope["path"]
        scope |= {**self._around, "state": {**scope.get("state", {}), **self._state}}
        return [AsgiRequest(site, scope, _nothing, stored.method, stored.path)]


class _NotingOrigins:
    """Goes around all of an app's middleware, which may rewrite a request before longrun has it."""

    def __init__(self, app: App) -> None:
        self.app = app

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Any:
        if scope["type"] == "http":
            scope[ORIGIN] = {**scope, "state": {**scope.get("state", {})}}
        return self.app(scope, receive, send)


def _is_ours(middleware: object) -> bool:
    classes = getattr(middleware, "__mro__", ())
    return any(it.__module__.startswith("longrun.") for it in classes)


async def _nothing() -> Message:
    return {"type": "http.disconnect"}
