"""Finds an app's framework. The module of each has its `APPS` classes and an `Adapter`."""

import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from longrun.frameworks.layers import classes_of, is_relay, layers_of
from longrun.http.framework import Framework
from longrun.http.identity import is_async

# Ours, by a module that any app of that framework has imported.
_MODULES = {
    "starlette.routing": "starlette",
    "litestar.app": "litestar",
    "flask.app": "flask",
    "django.core.handlers.base": "django",
}
_SEEN_BY_DJANGO = "longrun.seen_by_django"


def framework_of(app: object, scope: Mapping[str, Any] | None = None) -> Framework:
    """The framework of the app that longrun wraps. `scope` is the lifespan's or a request's."""
    layers = layers_of(app)
    return _recognise(layers, scope or {}) or _Unrecognised(layers, scope or {})


def _recognise(layers: list[Any], scope: Mapping[str, Any]) -> Framework | None:
    in_use = [ours for theirs, ours in _MODULES.items() if theirs in sys.modules]
    modules = [import_module(f"{__package__}.{name}") for name in in_use]
    for depth, layer in enumerate(layers):
        for module in modules:
            if isinstance(layer, module.APPS):
                framework: Framework = module.Adapter(layers[:depth], layer, scope)
                return framework
    return None


class _Unrecognised(Framework):
    """A bare app, or a framework behind a closure, which shows itself only in a job's scope."""

    def __init__(self, layers: list[Any], scope: Mapping[str, Any]) -> None:
        self._is_async = is_async(layers[-1])
        self._has_relay = any(map(is_relay, classes_of(layers)))
        self._outer_app = scope.get("app")
        self._is_mounted = "endpoint" in scope
        if scope and "django.core.handlers.asgi" in sys.modules:
            import_module("django.core.signals").request_started.connect(_note_django)

    def handler_is_async(self, scope: Mapping[str, Any]) -> bool:
        if (app := self._app_in(scope)) is None:
            # Cancelling Django's task would leave the view running in another.
            return self._is_async and _SEEN_BY_DJANGO not in scope
        framework = _recognise([app], {})
        return framework is not None and framework.handler_is_async(scope)

    def ends_streams_honestly(self, scope: Mapping[str, Any]) -> bool:
        return not self._has_relay and self._app_in(scope) is None

    def for_jobs(self, app: Any) -> Any:
        if self._outer_app is None or "starlette.applications" not in sys.modules:
            return app
        return import_module(f"{__package__}.starlette").with_error_page(app, self._outer_app)

    def _app_in(self, scope: Mapping[str, Any]) -> object:
        app = scope.get("app")
        if self._is_mounted and app is self._outer_app:
            return None
        return scope.get("router") if app is None else app


def _note_django(scope: dict[str, Any] | None = None, **_: object) -> None:
    if scope is not None:
        scope[_SEEN_BY_DJANGO] = True
