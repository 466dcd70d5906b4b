"""Looks through the middleware between longrun and an app."""

import inspect
from collections.abc import Iterable
from types import FunctionType, MethodType
from typing import Any

_INNER = ("__self__", "app", "application", "inner", "wsgi_application", "__wrapped__")
_MOST_LAYERS = 64
# Starlette's `BaseHTTPMiddleware` ends a broken stream as if it were whole, and only then raises.
_RELAY = "starlette.middleware.base"
_OURS = ("longrun.asgi", "longrun.mcp", "longrun.wsgi")
_KEEP_PATHS = ("fastapi.", "flask.", "longrun.", "starlette.", "werkzeug.")


def layers_of(app: Any) -> list[Any]:
    """`app`, what it wraps, and so on inwards. A closure ends the list."""
    layers: list[Any] = []
    while app is not None and len(layers) < _MOST_LAYERS and all(app is not it for it in layers):
        layers.append(app)
        inner = [getattr(app, name, None) for name in _INNER]
        inner.append(getattr(app, "application_mapping", {}).get("http"))  # Channels' router.
        app = next(filter(callable, inner), None)
    return layers


def classes_of(layers: Iterable[Any]) -> list[Any]:
    return [type(it) for it in layers if not isinstance(it, MethodType)]


def may_end_broken_streams(middleware: Iterable[Any]) -> bool:
    """`middleware` holds classes, or functions, which may make or call anything."""
    return any(not inspect.isclass(it) or it is FunctionType or is_relay(it) for it in middleware)


def may_rewrite_paths(middleware: Iterable[Any]) -> bool:
    """The frameworks' own only move a prefix, which longrun can put back."""
    return any(
        not it.__module__.startswith(_KEEP_PATHS) or is_relay(it) for it in classes_of(middleware)
    )


def has_longrun(middleware: Iterable[Any]) -> bool:
    return any(str(getattr(it, "__module__", "")).startswith(_OURS) for it in middleware)


def is_relay(middleware: type) -> bool:
    return any(base.__module__ == _RELAY for base in middleware.__mro__)
