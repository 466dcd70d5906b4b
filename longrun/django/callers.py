"""Callers by Django's session, and by Django REST framework's authentication classes."""

import io
import logging
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_user
from django.core.exceptions import DisallowedHost
from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.wsgi import WSGIRequest
from django.db.models import Model
from django.http import parse_cookie
from django.utils import translation
from django.utils.http import is_same_domain

from longrun import Caller, ConfigError, Request
from longrun.core.caller import digest
from longrun.frameworks.django_urls import language_of
from longrun.http.identity import UserAccounts

logger = logging.getLogger("longrun")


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
    return _SessionUser(UserAccounts("session_user", account, shared))


def drf_user(
    account: Callable[[Any], Any] | None = None, *, shared: bool = False
) -> Callable[[Request], Caller | None]:
    """Know callers by DRF's authentication classes. Others get what `IsAuthenticated` gives.

    A DRF view's own classes decide for it. Elsewhere, as on a poll, those of the marked views and
    the default ones all count. The arguments, and the rule for sessions, are `session_user`'s.
    """
    if find_spec("rest_framework") is None:
        raise ConfigError("drf_user needs Django REST framework: pip install djangorestframework")
    return _DrfUser(UserAccounts("drf_user", account, shared or account is None))


class _SessionUser:
    challenge = "Session"

    def __init__(self, accounts: UserAccounts) -> None:
        self._accounts = accounts

    def __call__(self, request: Request) -> Caller | None:
        user, _, state = _session_of(request)
        return None if user is None else self._accounts.caller_of(user, user.pk, state)


class _DrfUser:
    def __init__(self, accounts: UserAccounts) -> None:
        self._accounts = accounts

    def __call__(self, request: Request) -> Caller | None:
        from longrun.django.drf import authenticate  # DRF reads the settings as it loads.

        as_django = _as_django(request)
        as_django.user, as_django.session, state = _session_of(request)
        # The view checks the CSRF token, which may be in the body. A forger has no session here.
        as_django.csrf_processing_done = True
        # Or a refusal would be in the language of this thread's last request.
        with translation.override(language_of(as_django)):
            user = authenticate(request, as_django)
        return self._accounts.caller_of(user, _id_of(user), state)


def _id_of(user: Any) -> Any:
    """An authentication class may give a row of any table, and tables share primary keys."""
    if not isinstance(user, Model) or user.pk is None:
        return user.pk
    model = user._meta.concrete_model  # Public, despite its name.
    labels = [it._meta.label_lower for it in (model, *model._meta.get_parent_list())]
    return user.pk if settings.AUTH_USER_MODEL.lower() in labels else f"{labels[-1]} {user.pk}"


def _session_of(request: Request) -> tuple[Any, "_SessionCopy", str]:
    """Its user if it has one, its contents, and a digest of those."""
    session_key = parse_cookie(request.headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME)
    if not session_key or not apps.is_installed("django.contrib.auth"):
        return None, _SessionCopy(), ""
    if _is_forged(request):
        origin = request.headers["origin"][:200]
        logger.warning("Ignored a session: %r is not in CSRF_TRUSTED_ORIGINS", origin)
        return None, _SessionCopy(), ""
    stored = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    session = _SessionCopy(stored.items())
    user = get_user(SimpleNamespace(session=session))
    # A view may read the session, so two requests are alike only if their sessions are.
    state = digest(stored.serializer().dumps(dict(stored.items())).decode("latin-1"))
    return user if user.is_authenticated else None, session, state


def _as_django(request: Request) -> Any:
    """Without the body, which is the view's to read."""
    native = request.native
    if "wsgi.version" in native:
        return WSGIRequest({**native, "CONTENT_LENGTH": "0", "wsgi.input": io.BytesIO()})
    query = request.raw_query().decode(errors="replace").encode()
    return ASGIRequest({**native, "query_string": query}, io.BytesIO())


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
    as_django, origin = _as_django(request), request.headers["origin"]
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
