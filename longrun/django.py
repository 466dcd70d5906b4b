"""longrun for Django: the applications for `asgi.py` and `wsgi.py`, and callers by session."""

import io
import logging
from collections.abc import Callable, Iterable
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from weakref import WeakSet
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from longrun import Caller, ConfigError, Longrun, MissingExtra, Request, asgi, wsgi
from longrun.asgi.types import App, Receive, Scope, Send
from longrun.core.caller import digest
from longrun.core.checks import flag
from longrun.frameworks.layers import layers_of

try:
    import django.core.asgi
    import django.core.wsgi
    from django.conf import settings
    from django.contrib.auth import get_user
    from django.core import checks
    from django.core.exceptions import DisallowedHost
    from django.core.handlers.asgi import ASGIRequest
    from django.core.handlers.wsgi import WSGIRequest, get_script_name
    from django.http import parse_cookie
    from django.utils.http import is_same_domain
    from django.utils.module_loading import import_string
except ModuleNotFoundError as error:
    raise MissingExtra("longrun.django", "django") from error

__all__ = ["get_asgi_application", "get_wsgi_application", "session_user"]
logger = logging.getLogger("longrun")

_made: WeakSet[Any] = WeakSet()  # For the system check.


def get_asgi_application(longrun: Longrun) -> App:
    """Django's ASGI application behind longrun."""
    middleware = asgi.LongrunMiddleware(django.core.asgi.get_asgi_application(), longrun)
    _made.add(middleware)

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        await middleware({**scope, "root_path": settings.FORCE_SCRIPT_NAME}, receive, send)

    return application if settings.FORCE_SCRIPT_NAME else middleware


def get_wsgi_application(longrun: Longrun) -> WSGIApplication:
    """Django's WSGI application behind longrun."""
    middleware = wsgi.LongrunMiddleware(django.core.wsgi.get_wsgi_application(), longrun)
    _made.add(middleware)

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ["SCRIPT_NAME"] = get_script_name(environ).encode().decode("latin-1")
        return middleware(environ, start_response)

    return application if settings.FORCE_SCRIPT_NAME else middleware


def _check_routes(**_: object) -> list[Any]:
    """A system check, which `"longrun.django"` in `INSTALLED_APPS` gives to every command."""
    names = [getattr(settings, it, None) for it in ("WSGI_APPLICATION", "ASGI_APPLICATION")]
    problems = set()
    try:
        layers = [it for name in names if name for it in layers_of(import_string(name))]
    except ImportError:  # Django reports that when it serves.
        layers = []
    for layer in (*layers, *_made):
        if isinstance(layer, asgi.LongrunMiddleware | wsgi.LongrunMiddleware):
            try:
                layer._host.prepare()
            except ConfigError as error:
                problems.add(str(error))
    return [checks.Error(it, id="longrun.E001") for it in sorted(problems)]


checks.register(_check_routes, checks.Tags.urls)


def session_user(
    account: Callable[[Any], Any] | None = None, *, shared: bool = True
) -> Callable[[Request], Caller | None]:
    """Know callers as `request.user` does. Each user is one credential, on all their devices.

    A request that is not safe, such as a POST or a DELETE, and comes from a page of an origin that
    is neither the site's nor in `CSRF_TRUSTED_ORIGINS`, is a stranger's.

    Args:
        account: Gives a user's account, such as `lambda user: user.team_id`, or `None` to turn the
            user away. By default it is the user's primary key.
        shared: Whether an account's jobs and keys are open to all its users.
    """
    if account is not None and not callable(account):
        raise ConfigError(
            "account must be a function of the user, and identify must be session_user(), "
            f"with the brackets; got a {type(account).__name__}"
        )
    return _SessionUser(account or (lambda user: user.pk), flag("shared", shared))


class _SessionUser:
    challenge = "Session"

    def __init__(self, account: Callable[[Any], Any], shared: bool) -> None:
        self._account = account
        self._shared = shared

    def __call__(self, request: Request) -> Caller | None:
        cookies = parse_cookie(request.headers.get("cookie", ""))
        session_key = cookies.get(settings.SESSION_COOKIE_NAME)
        if not session_key:
            return None
        if _is_forged(request):
            origin = request.headers["origin"][:200]
            logger.warning("Ignored a session: %r is not in CSRF_TRUSTED_ORIGINS", origin)
            return None
        stored = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
        user = get_user(SimpleNamespace(session=_SessionCopy(stored.items())))
        account = self._account(user) if user.is_authenticated else None
        if account is None:
            return None
        # A view may read the session, so two requests are alike only if their sessions are.
        state = digest(stored.serializer().dumps(dict(stored.items())).decode("latin-1"))
        return Caller(account, f"user {user.pk}", None if self._shared else user.pk, state=state)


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
    origin = request.headers["origin"]
    try:
        if origin == f"{as_django.scheme}://{as_django.get_host()}":
            return False
    except DisallowedHost:
        pass
    return not any(_covers(trusted, origin) for trusted in settings.CSRF_TRUSTED_ORIGINS)


def _covers(trusted: str, origin: str) -> bool:
    scheme, wildcard, domain = trusted.partition("://*")
    if not wildcard:
        return origin == trusted
    sent_scheme, _, host = origin.partition("://")
    return sent_scheme == scheme and "/" not in host and is_same_domain(host, domain)
