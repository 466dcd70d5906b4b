"""longrun for Starlette."""

import re
from collections.abc import Sequence
from typing import Any

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware

from longrun import ConfigError, Longrun
from longrun.asgi import LongrunMiddleware
from longrun.asgi.request import SENT_PATH
from longrun.asgi.types import App, Receive, Scope, Send
from longrun.frameworks.host import Host
from longrun.frameworks.starlette import InnerEnd, OuterEnd

__all__ = ["install"]

# Compression must see polls too, and limits must see the address that a proxy forwarded.
_STAYS_OUTSIDE = re.compile("gzip|brotli|zstd|compress|proxyheaders|proxyfix", re.IGNORECASE)


def install(app: Starlette, lr: Longrun, *, outside: Sequence[Any] = ()) -> None:
    """Put longrun in an app. Routes and middleware may be added before or after.

    Compression and proxy headers go outside longrun. All other middleware keeps its order inside,
    where it lasts as long as a job does, and runs for `identify` too.

    Args:
        outside: The classes or functions of middleware that rewrites a path or a method. It stays
            outside longrun, and so does all that stands outside it.
    """
    if not isinstance(app, Starlette):
        raise ConfigError(f"app must be a Starlette or FastAPI app, not a {type(app).__name__}")
    if not isinstance(outside, list | tuple):
        raise ConfigError("outside must be a list of middleware, such as outside=[Tenants]")
    if any(map(_is_gate, app.user_middleware)) and not any(map(_is_mcp, app.user_middleware)):
        raise ConfigError("this app has longrun already: keep one install(app, lr)")
    unstarted = Host(app, lr)  # Shows `lr` the app's marks, until the middleware exists.
    app.add_middleware(LongrunMiddleware, longrun=lr)
    own, build = app.user_middleware[0], app.build_middleware_stack

    def build_in_order() -> App:
        listed = app.user_middleware
        gates = [it for it in listed if _is_gate(it) and it is not own]
        if not all(map(_is_mcp, gates)):
            raise ConfigError("install(app, lr) takes the place of LongrunMiddleware: remove that")
        listed[:] = [it for it in listed if it is not own] if gates else listed
        gate = gates[0] if gates else own
        others = [it for it in listed if it is not gate]
        # What the app has put outside `McpMiddleware` may guard its endpoint.
        depth = max([listed.index(gate) if gates else 0, *(_depth(it, others) for it in outside)])
        around = [it for it in others if it in others[:depth] or _stays_outside(it)]
        inside = [it for it in others if it not in around]
        first = [Middleware(_NotingSentPaths)] if outside else []
        app.user_middleware = [*first, *around, gate, *_with_ends(inside)]
        try:
            return build()
        finally:
            app.user_middleware = listed
            lr._hosts.discard(unstarted)

    app.build_middleware_stack = build_in_order  # type: ignore[method-assign]


class _NotingSentPaths:
    """A key must tell tenants apart, even if their middleware rewrites `raw_path` too."""

    def __init__(self, app: App) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[SENT_PATH] = scope.get("raw_path")
        await self.app(scope, receive, send)


def _depth(named: Any, listed: list[Middleware]) -> int:
    """How many of `listed` it takes to include that class or function."""
    for depth, it in reversed([*enumerate(listed, 1)]):
        if named in (it.cls, it.kwargs.get("dispatch")):
            return depth
    raise ConfigError(f"outside= names {named!r}, which is no middleware of this app: add it")


def _with_ends(inside: list[Middleware]) -> list[Middleware]:
    """With both its ends known, longrun can see past middleware of any make."""
    if all(it.cls is CORSMiddleware for it in inside):  # type: ignore[comparison-overlap]
        return inside

    def joined(app: Any) -> App:
        inner = InnerEnd(app)
        outer: Any = inner
        for make, args, kwargs in reversed(inside):
            outer = make(outer, *args, **kwargs)
        return OuterEnd(outer, inner, [it.cls for it in inside])

    return [Middleware(joined)]


def _is_gate(middleware: Any) -> bool:
    return middleware.cls is LongrunMiddleware or _is_mcp(middleware)


def _is_mcp(middleware: Any) -> bool:
    return getattr(middleware.cls, "__module__", "").startswith("longrun.mcp")


def _stays_outside(middleware: Any) -> bool:
    name = getattr(middleware.cls, "__name__", "")
    return bool(_STAYS_OUTSIDE.search(name)) and "decompress" not in name.lower()
