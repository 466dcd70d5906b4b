"""longrun for Flask: `install`, and callers by Flask-Login."""

import io
from collections.abc import Callable
from importlib.util import find_spec
from types import MethodType
from typing import Any

import flask
from flask import Flask, session
from werkzeug.exceptions import HTTPException

from longrun import Caller, ConfigError, Longrun, Request
from longrun.core.caller import digest
from longrun.frameworks.detours import PASSED_AS, RouterGuard
from longrun.frameworks.layers import layers_of
from longrun.http.identity import Identify, UserAccounts
from longrun.http.refusals import TurnedAway
from longrun.wsgi import LongrunMiddleware
from longrun.wsgi.request import as_bytes, decode_path

__all__ = ["install", "login_user"]


def install(app: Flask, lr: Longrun) -> None:
    """Put longrun in an app. Routes, extensions and middleware may be added before or after.

    Flask's own hooks run inside longrun. WSGI middleware, such as `ProxyFix`, stays outside.
    """
    if not isinstance(app, Flask):
        raise ConfigError(f"app must be a Flask app, not a {type(app).__name__}")
    layers = layers_of(app.wsgi_app)
    if any(isinstance(it, LongrunMiddleware) for it in layers):
        raise ConfigError("this app has longrun already: keep one install(app, lr)")
    # Behind a closure, the outermost place is the only one in reach.
    holder, name, own = app, "wsgi_app", MethodType(type(app).wsgi_app, app)
    for layer in layers:
        for attribute, inner in getattr(layer, "__dict__", {}).items():
            # Nothing calls a `__wrapped__`.
            if layer is not app and attribute != "__wrapped__" and own == inner:
                holder, name = layer, attribute
    inner = getattr(holder, name)
    setattr(holder, name, LongrunMiddleware(inner if own == inner else _Inside(inner, app), lr))


class _Inside(RouterGuard):
    """Shows longrun the app, and what reaches it, where a closure hides it."""

    __name__ = "wsgi_app"
    cure = "call install(app, lr) before that middleware wraps app.wsgi_app"

    def __init__(self, wsgi_app: Any, app: Flask) -> None:
        self._wsgi_app = wsgi_app
        self.app = app
        flask.request_started.connect(self._check, app)

    def __call__(self, environ: Any, start_response: Any) -> Any:
        environ[PASSED_AS] = _target_of(environ)
        return self._wsgi_app(environ, start_response)

    def _check(self, _: Flask, **__: object) -> None:
        environ = flask.request.environ
        reached = _target_of(environ)
        if (passed_as := environ.get(PASSED_AS, reached)) != reached:
            self.refuse_detour(passed_as, reached)


def _target_of(environ: Any) -> tuple[str, str]:
    return environ["REQUEST_METHOD"], decode_path(environ.get("PATH_INFO") or "/")


def login_user(account: Callable[[Any], Any] | None = None, *, shared: bool = False) -> Identify:
    """Know callers as Flask-Login's `current_user` does. Others get what `login_required` gives.

    The app's `before_request` functions run first, as for a `GET` of the same view.

    Args:
        account: Gives a user's account, such as `lambda user: user.team_id`, or `None` to turn the
            user away. By default it is the user's `get_id()`.
        shared: Whether an account's jobs and keys are open to all its users.
    """
    if find_spec("flask_login") is None:
        raise ConfigError("login_user needs Flask-Login: pip install flask-login")
    return _LoginUser(UserAccounts("login_user", account, shared or account is None))


class _LoginUser:
    challenge = "Session"

    def __init__(self, accounts: UserAccounts) -> None:
        self._accounts = accounts

    def __call__(self, request: Request) -> Caller | None:
        from flask_login import current_user

        app: Any = next((it for it in layers_of(request.site.app) if isinstance(it, Flask)), None)
        if not hasattr(app, "login_manager") or "wsgi.version" not in request.native:
            raise ConfigError(
                "login_user needs a Flask app with a LoginManager, and install(app, lr)"
            )
        # The body is the view's to read, and so the CSRF token in it is the view's to check.
        bodiless = {"REQUEST_METHOD": "GET", "CONTENT_LENGTH": "0", "wsgi.input": io.BytesIO()}
        environ = {**request.native, **bodiless, "HTTP_ACCEPT_ENCODING": "identity"}
        with app.app_context(), app.request_context(environ):
            try:
                _route_as(app, request.method)
                answer = app.preprocess_request()
                if answer is None and current_user.is_authenticated:
                    state = digest(repr(sorted(session.items())))
                    return self._accounts.caller_of(current_user, current_user.get_id(), state)
                answer = app.login_manager.unauthorized() if answer is None else answer
            except Exception as error:
                answer = app.handle_user_exception(error)
            response = app.process_response(app.make_response(answer))
            raise TurnedAway(response.status_code, as_bytes(response.headers), response.get_data())


def _route_as(app: Any, method: str) -> None:
    """Or a `POST` would have no endpoint, and its blueprint's hooks would not run."""
    current: Any = flask.request
    try:
        found = app.create_url_adapter(current).match(method=method, return_rule=True)
    except HTTPException:  # A poll.
        return
    (current.url_rule, current.view_args), current.routing_exception = found, None
