"""How a stored request gets into an ASGI app."""

from typing import Any
from urllib.parse import quote

from longrun.asgi.job import AsgiJob
from longrun.asgi.request import AsgiRequest
from longrun.asgi.types import App, Message, Scope
from longrun.frameworks.layers import layers_of
from longrun.http.request import Site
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
        self._front = app if is_inside or is_mounted else middleware
        # Then all middleware adds its part again, and an old one must not stand in for a refusal.
        self._is_outermost = is_mounted or (is_inside and "app_root_path" not in scope)

    def front(self, site: Site) -> Any:
        return self._front

    def request(self, site: Site, stored: StoredRequest) -> AsgiRequest:
        path, native = stored.mount + stored.path, stored.native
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
        if native.get("type") == "http":
            names = native.keys() & _FROM_THE_SERVER if self._is_outermost else native
            scope |= {name: native[name] for name in names}
            scope |= {name: tuple(scope[name]) for name in ("client", "server") if scope[name]}
            if self._is_mounted:
                scope["root_path"] = native.get("app_root_path", "")
            elif "app_root_path" in native:
                scope["app_root_path"] = native["app_root_path"]
        scope |= {**self._around, "state": {**scope.get("state", {}), **self._state}}
        return AsgiRequest(site, scope, _nothing, stored.method, stored.path)


def _is_ours(middleware: object) -> bool:
    classes = getattr(middleware, "__mro__", ())
    return any(it.__module__.startswith("longrun.") for it in classes)


async def _nothing() -> Message:
    return {"type": "http.disconnect"}
