"""Django."""

import inspect
import re
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import anyio
from asgiref.sync import ThreadSensitiveContext, iscoroutinefunction, sync_to_async
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import got_request_exception
from django.db import connections

from longrun.engine.run import note_error
from longrun.frameworks import django_pages, django_views, layers
from longrun.frameworks.django_urls import project_routes, url_tables, view_at
from longrun.frameworks.routed import Routed, with_apps_slash
from longrun.http.framework import AppRoute
from longrun.http.identity import is_async

T = TypeVar("T")
APPS = (ASGIHandler, WSGIHandler)
_CORS = "corsheaders.middleware.CorsMiddleware"
FORCED_USER = "longrun.forced_user"  # In the environ of a test client, after `force_authenticate`.


class Adapter(Routed):
    def __init__(self, outside: Sequence[Any], app: Any, scope: Mapping[str, Any]) -> None:
        super().__init__(layers.classes_of([*outside, app]))
        self.stops_by_hang_up = self._is_asgi = isinstance(app, ASGIHandler)
        got_request_exception.connect(_note_error)

    def find_routes(self) -> list[AppRoute]:
        return project_routes()

    def route_tables(self) -> list[Any]:
        return url_tables()

    def parts_of(self, view: Any, method: str) -> list[Any]:
        return django_views.parts_of(view, method)

    def choices_of(self, view: Any, method: str) -> dict[str, Any]:
        return django_views.marked_actions(view, method)

    def parts_at(self, method: str, path: str) -> list[Any] | None:
        view = view_at(path)
        return None if self.choices_of(view, method) else self.parts_of(view, method)

    async def parts_for(self, request: Any) -> list[Any] | None:
        view, method = view_at(request.path), request.method
        if (chosen := await django_views.action_chosen_by(request)) is None:
            return None
        return [self.choices_of(view, method).get(chosen), *self.parts_of(view, method)]

    def secrets(self) -> list[Any]:
        return [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]

    def handler_is_async(self, scope: Mapping[str, Any]) -> bool:
        if (view := view_at(self._path_of(scope))) is None:
            return False
        inner = view if hasattr(view, "view_class") else inspect.unwrap(view)
        return self._is_asgi and iscoroutinefunction(view) and iscoroutinefunction(inner)

    def for_jobs(self, app: Any) -> Any:
        """Whatever `CONN_MAX_AGE` says, since a job's thread does not last as a server's does."""
        if is_async(app) != self._is_asgi:  # A bridge between them has threads of its own.
            return app

        async def asgi(scope: Any, receive: Any, send: Any) -> None:
            await _then_closing(app(scope, receive, send))

        def wsgi(environ: Any, start_response: Any) -> Iterable[bytes]:
            with ExitStack() as cleanup:
                cleanup.callback(_close_connections)
                body = app(environ, start_response)
                if hasattr(body, "close"):
                    cleanup.callback(body.close)
                return _ClosingBody(body, cleanup.pop_all().close)

        return asgi if self._is_asgi else wsgi

    def call_identify(self, identify: Callable[[Any], T], request: Any) -> T:
        """Django looks after connections only from a request's start, and only on its thread."""
        kept = []
        for connection in _open_connections():
            if connection.is_usable():
                kept.append(connection)
            else:
                connection.close()
        try:
            return identify(request)
        finally:
            _close_connections(but=kept)

    async def await_identify(self, awaitable: Awaitable[T]) -> T:
        return await _then_closing(awaitable)

    def session_cookie(self) -> str:
        return str(settings.SESSION_COOKIE_NAME)

    def login_url(self, mount: str, then: str) -> str | None:
        return django_pages.login_url(mount, then)

    def render_page(self, page: Any) -> str | None:
        return django_pages.render(page)

    def answers_preflight_at(self, path: str) -> bool:
        paths = getattr(settings, "CORS_URLS_REGEX", "")
        return _CORS in settings.MIDDLEWARE and re.match(paths, path) is not None

    def harmless_request(self, path: str, jobs_path: str) -> tuple[str, str] | None:
        path = with_apps_slash(self.routes(), path)
        if self.answers_preflight_at(path):
            return "OPTIONS", path
        signals = sys.modules.get("corsheaders.signals") if _CORS in settings.MIDDLEWARE else None
        if signals and not signals.check_request_enabled.has_listeners():
            return None
        return super().harmless_request(path, jobs_path)


class _ClosingBody:
    def __init__(self, body: Iterable[bytes], close: Callable[[], None]) -> None:
        self._body = body
        self.close = close

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._body)


async def _then_closing(work: Awaitable[T]) -> T:
    """Give the ORM calls of `work` one thread, and close its connections there."""
    async with ThreadSensitiveContext():
        try:
            return await work
        finally:
            with anyio.CancelScope(shield=True):
                await sync_to_async(_close_connections)()


def _open_connections() -> list[Any]:
    """Those of this thread, but for one that is in a `TestCase`'s transaction."""
    known = connections.all(initialized_only=True)
    return [it for it in known if it.connection is not None and not it.in_atomic_block]


def _close_connections(but: Sequence[Any] = ()) -> None:
    for connection in _open_connections():
        if connection not in but:
            connection.close()


def _note_error(**_: object) -> None:
    note_error(sys.exception())
