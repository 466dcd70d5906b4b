"""longrun for Django: the applications for `asgi.py` and `wsgi.py`, and callers by session."""

import io
import logging
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import anyio

from longrun import Caller, ConfigError, Longrun, MissingExtra, Request, asgi, current_job, wsgi
from longrun.asgi.types import App, Receive, Scope, Send

try:
    import django.core.asgi
    import django.core.wsgi
    from asgiref.sync import ThreadSensitiveContext, sync_to_async
    from django.conf import settings
    from django.contrib.auth import get_user
    from django.core.handlers.asgi import ASGIRequest
    from django.core.handlers.wsgi import WSGIRequest, get_script_name
    from django.db import connections
    from django.http import parse_cookie
    from django.middleware.csrf import CsrfViewMiddleware
except ModuleNotFoundError as error:
    raise MissingExtra("longrun.django", "django") from error

__all__ = ["get_asgi_application", "get_wsgi_application", "session_user"]
logger = logging.getLogger("longrun")


def get_asgi_application(longrun: Longrun) -> App:
    """Django's ASGI application behind longrun."""
    handler: App = django.core.asgi.get_asgi_application()

    async def closing_connections(scope: Scope, receive: Receive, send: Send) -> None:
        if current_job() is None:
            return await handler(scope, receive, send)
        async with ThreadSensitiveContext():
            try:
                await handler(scope, receive, send)
            finally:  # On the view's own thread. Django does not get this far if a job is stopped.
                with anyio.CancelScope(shield=True):
                    await sync_to_async(connections.close_all)()

    middleware = asgi.LongrunMiddleware(closing_connections, longrun)

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        await middleware({**scope, "root_path": settings.FORCE_SCRIPT_NAME}, receive, send)

    return application if settings.FORCE_SCRIPT_NAME else middleware


def get_wsgi_application(longrun: Longrun) -> WSGIApplication:
    """Django's WSGI application behind longrun."""
    handler = django.core.wsgi.get_wsgi_application()

    def closing_connections(environ: WSGIEnvironment, start: StartResponse) -> Any:
        if current_job() is None:
            return handler(environ, start)
        with ExitStack() as cleanup:
            # Whatever `CONN_MAX_AGE` says, since a job's thread does not last as a server's does.
            cleanup.callback(connections.close_all)
            response = handler(environ, start)
            cleanup.callback(response.close)
            response.close = cleanup.pop_all().close
            return response

    middleware = wsgi.LongrunMiddleware(closing_connections, longrun)

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ["SCRIPT_NAME"] = get_script_name(environ).encode().decode("latin-1")
        return middleware(environ, start_response)

    return application if settings.FORCE_SCRIPT_NAME else middleware


def session_user(account: Callable[[Any], Any] | None = None) -> Callable[[Request], Caller | None]:
    """Know callers as `request.user` does. Each user is one credential, on all their devices.

    A request that is not safe, such as a POST or a DELETE, and comes from a page of an origin that
    is neither the site's nor in `CSRF_TRUSTED_ORIGINS`, is a stranger's.

    Args:
        account: Gives a user's account, such as `lambda user: user.team_id`, or `None` to turn the
            user away. By default it is the user's primary key.
    """
    if account is not None and not callable(account):
        raise ConfigError(
            "account must be a function of the user, and identify must be session_user(), "
            f"with the brackets; got a {type(account).__name__}"
        )
    return _SessionUser(account or (lambda user: user.pk))


class _SessionUser:
    challenge = "Session"

    def __init__(self, account: Callable[[Any], Any]) -> None:
        self._account = account

    def __call__(self, request: Request) -> Caller | None:
        cookies = parse_cookie(request.headers.get("cookie", ""))
        session_key = cookies.get(settings.SESSION_COOKIE_NAME)
        if not session_key:
            return None
        if _is_forged(request):
            origin = request.headers["origin"][:200]
            logger.warning("Ignored a session: %r is not in CSRF_TRUSTED_ORIGINS", origin)
            return None
        is_servers_thread = "wsgi.version" in request.native
        _close_connections(only_old=True)
        try:
            stored = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
            user = get_user(SimpleNamespace(session=_SessionCopy(stored.items())))
            account = self._account(user) if user.is_authenticated else None
            return None if account is None else Caller(account, f"user {user.pk}")
        finally:
            _close_connections(only_old=is_servers_thread)


class _SessionCopy(dict[str, Any]):
    """`get_user` may replace a session, and the browser would never hear of the new one."""

    def flush(self) -> None:
        self.clear()

    def cycle_key(self) -> None:
        """Django's own middleware does this on the user's next ordinary request."""


def _is_forged(request: Request) -> bool:
    """Polls and cancels never reach Django's CSRF check. Browsers name a forger in `Origin`."""
    if request.method in ("GET", "HEAD", "OPTIONS") or "origin" not in request.headers:
        return False
    native = request.native
    if "wsgi.version" in native:
        as_django = WSGIRequest(dict(native))
    else:
        as_django = ASGIRequest({**native, "query_string": b""}, io.BytesIO())
    return not CsrfViewMiddleware(lambda request: None)._origin_verified(as_django)


def _close_connections(*, only_old: bool) -> None:
    for connection in connections.all(initialized_only=True):
        if connection.in_atomic_block:  # A `TestCase`'s transaction.
            continue
        if only_old:
            connection.close_if_unusable_or_obsolete()
        else:
            connection.close()
