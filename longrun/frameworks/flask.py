"""Flask."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from flask import Flask, got_request_exception
from flask.sessions import SecureCookieSessionInterface
from itsdangerous import BadData
from werkzeug.exceptions import HTTPException
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from longrun.core.patterns import split_path
from longrun.engine.run import note_error
from longrun.frameworks import layers
from longrun.frameworks.routed import (
    ANYTHING,
    PLACEHOLDER,
    Routed,
    app_route,
    name_for,
    parts_of_class,
    routes_at,
    with_apps_slash,
)
from longrun.http.forms import key_field
from longrun.http.framework import AppRoute
from longrun.http.header_roles import cookies_in

APPS = (Flask,)
_EXAMPLES = {"int": "1", "float": "1.0", "uuid": "00000000-0000-0000-0000-000000000000"}


class Adapter(Routed):
    def __init__(self, outside: Sequence[Any], app: Flask, scope: Mapping[str, Any]) -> None:
        wraps_wsgi_app = outside and getattr(outside[-1], "__name__", "") == "wsgi_app"
        inside = [] if wraps_wsgi_app else layers.layers_of(app.wsgi_app)
        super().__init__(layers.classes_of(it for it in (*outside, *inside) if it is not app))
        self._app = app
        app.jinja_env.globals.setdefault("longrun_key", key_field)
        got_request_exception.connect(_note_error)
        self._wraps_wsgi_app = bool(wraps_wsgi_app)
        self._dispatches = any(isinstance(it, DispatcherMiddleware) for it in (*outside, *inside))

    def find_routes(self) -> list[AppRoute]:
        routes = [
            app_route(rule.rule, rule.methods, None if rule.websocket else rule)
            for rule in self._app.url_map.iter_rules()
        ]
        return [*routes, app_route(ANYTHING, None)] if self._dispatches else routes

    def parts_of(self, rule: Any, method: str) -> list[Any]:
        if rule is None or (method == "OPTIONS" and _has_automatic_options(rule)):
            return []
        view = self._app.view_functions.get(rule.endpoint)
        if (cls := getattr(view, "view_class", None)) is None:
            return [view]
        return [*parts_of_class(cls, method, name_for(cls, method), "dispatch_request"), view]

    def parts_at(self, method: str, path: str) -> list[Any] | None:
        app = self._app
        if app.url_map.host_matching or app.subdomain_matching:
            return None
        return self._parts(app.url_map.bind(""), method, path)

    async def parts_for(self, request: Any) -> list[Any] | None:
        environ = {"wsgi.url_scheme": request.scheme(), "REQUEST_METHOD": request.method}
        environ["HTTP_HOST"] = request.headers.get("host", "")
        try:
            routes = self._app.create_url_adapter(self._app.request_class(environ))
        except HTTPException:  # A host that the app does not trust.
            return []
        return self._parts(routes, request.method, request.path)

    def _parts(self, routes: Any, method: str, path: str) -> list[Any]:
        try:
            with self._app.app_context():  # For converters that ask a database.
                rule, _ = routes.match(path, method, return_rule=True)
        except HTTPException:
            return []
        return self.parts_of(rule, method)

    def secrets(self) -> list[Any]:
        config = self._app.config
        return [config.get("SECRET_KEY"), *(config.get("SECRET_KEY_FALLBACKS") or ())]

    def outermost(self) -> Any:
        return self._app if self._wraps_wsgi_app and "wsgi_app" in vars(self._app) else None

    def is_websocket(self, environ: Mapping[str, Any]) -> bool:
        """Flask-Sock and its like declare their routes to Werkzeug."""
        try:
            routes = self._app.url_map.bind_to_environ(dict(environ))
            return routes.match(return_rule=True)[0].websocket
        except HTTPException:
            return False

    def handler_is_async(self, scope: Mapping[str, Any]) -> bool:
        return False  # Behind a bridge from ASGI, it runs on a thread.

    def session_cookie(self) -> str:
        return self._app.session_interface.get_cookie_name(self._app)

    def steady_cookies(self, header: bytes) -> bytes:
        """Every answer signs a permanent session anew, with the time."""
        sessions, signed = (
            self._app.session_interface,
            cookies_in(header).get(self.session_cookie().encode()),
        )
        if signed and isinstance(sessions, SecureCookieSessionInterface):
            signer = sessions.get_signing_serializer(self._app)
            with suppress(BadData):
                if signer and signer.loads(signed).get("_permanent"):
                    # No client can send a line break, so none can forge this form.
                    return header.replace(signed, signed.rsplit(b".", 2)[0] + b"\nsigned")
        return header

    def login_url(self, mount: str, then: str) -> str | None:
        """Flask-Login's `login_view`, which is an endpoint or a URL."""
        view = getattr(getattr(self._app, "login_manager", None), "login_view", None)
        if view in self._app.view_functions:
            view = self._app.url_map.bind("", mount or "/").build(view)
        return view and f"{view}{'&' if '?' in view else '?'}{urlencode({'next': then})}"

    def harmless_request(self, path: str, jobs_path: str) -> tuple[str, str] | None:
        routes = self.routes()
        found = routes_at(routes, "OPTIONS", path)
        if found and all(self._answers_options_unaided(it.handler) for it in found):
            return "OPTIONS", with_apps_slash(routes, self._fitted(path, found[0]))
        return super().harmless_request(path, jobs_path)

    def _answers_options_unaided(self, rule: Any) -> bool:
        view = self._app.view_functions.get(rule.endpoint)
        if _has_automatic_options(rule):
            return True
        # Flask-CORS's decorator answers in the view's place, if it was what asked for `OPTIONS`.
        return "OPTIONS" in getattr(view, "required_methods", ()) and any(
            getattr(it, "__globals__", {}).get("__name__") == "flask_cors.decorator"
            for it in layers.layers_of(view)
        )

    def _fitted(self, path: str, route: AppRoute) -> str:
        """A pattern's example need not suit the rule's converters, and a decorator needs that."""
        if route.open_ended or self._app.url_map.bind("").test(path, "OPTIONS"):
            return path
        pairs = zip(split_path(path), split_path(route.path), strict=False)
        return "/" + "/".join(_fitted_segment(*pair) for pair in pairs)


def _has_automatic_options(rule: Any) -> bool:
    return getattr(rule, "provide_automatic_options", False)


def _fitted_segment(given: str, spelling: str) -> str:
    def example(found: re.Match[str]) -> str:
        return _EXAMPLES.get(found["before"], given)

    return PLACEHOLDER.sub(example, spelling)


def _note_error(sender: object, exception: BaseException, **_: object) -> None:
    note_error(exception)
