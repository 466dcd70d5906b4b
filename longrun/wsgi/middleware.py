"""Moves bytes between a WSGI server, the request flow and the app."""

import math
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from longrun.core.errors import ConfigError
from longrun.core.record import Answer, Header
from longrun.frameworks.site import Site
from longrun.http.cors import Cors, is_cross_origin
from longrun.http.flow import Passage
from longrun.http.identity import is_async
from longrun.http.rate_limits import RATE_HEADERS
from longrun.http.router import Plan
from longrun.http.service import Longrun, check_longrun
from longrun.runtime.command_line import NEEDS_SHARED_STORE, asks_for_several_workers
from longrun.runtime.spool import CHUNK_BYTES
from longrun.runtime.threads import THREADS, run_blocking
from longrun.wsgi.request import WsgiRequest, decode_path
from longrun.wsgi.sigterm import drain_on_sigterm

_REASONS = {status.value: status.phrase for status in HTTPStatus}
_RATE_HEADERS = frozenset(name.decode() for name in RATE_HEADERS)


class LongrunMiddleware:
    """Wraps a WSGI app. CORS and compression middleware go outside it."""

    def __init__(self, app: WSGIApplication, longrun: Longrun) -> None:
        self.app = app
        self.longrun = check_longrun(longrun)
        if is_async(app):
            raise ConfigError("this is an ASGI app: use longrun.asgi.LongrunMiddleware")
        if longrun._identifier.is_async:
            raise ConfigError(
                "under WSGI, identify and its lookup must be plain functions, not async"
            )
        if longrun._engine.serves_one_process and asks_for_several_workers():
            raise ConfigError(NEEDS_SHARED_STORE)
        self._plan = longrun._router.plan
        self._handle = longrun._flow.handle
        self._engine = longrun._engine
        self._site = Site(app, longrun)
        drain_on_sigterm(self._engine)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        site = self._site
        if not site.is_ready:
            site.prepare(None)
        method, path = environ["REQUEST_METHOD"].upper(), environ.get("PATH_INFO") or "/"
        if not path.isascii():
            path = decode_path(path)
        plan = self._plan(method, path)
        if plan is None or ("HTTP_UPGRADE" in environ and _is_websocket(site, environ, plan)):
            return self.app(environ, start_response)
        if self._engine.serves_one_process and environ.get("wsgi.multiprocess"):
            raise ConfigError(NEEDS_SHARED_STORE)

        request = WsgiRequest(self.app, environ, method, path)
        request.site = site
        outcome = run_blocking(self._handle(request, plan))
        if isinstance(outcome, Answer):
            return _send_answer(outcome, start_response)
        if outcome.headers and is_cross_origin(request):
            start_response = _exposing(site.cors, start_response)
        if outcome.headers:
            start_response = _adding_figures(outcome.headers, start_response)
        if outcome.slots:
            return self._pass_with_slots(outcome, environ, start_response)
        return self.app(environ, start_response)

    def _pass_with_slots(
        self, passage: Passage, environ: WSGIEnvironment, start_response: StartResponse
    ) -> Iterable[bytes]:
        def release() -> None:
            run_blocking(self._engine.pools.release(THREADS, passage.slots))

        holding = _HoldingBody(start_response, release)
        try:
            body = holding.body = self.app(environ, holding.start_response)
        except BaseException:
            release()
            raise
        if type(body) in (list, tuple):
            release()
            return body
        return holding


class _HoldingBody:
    """An app's body that gives up its slots at its end, or when the server gives up on it."""

    body: Iterable[bytes]

    def __init__(self, start_response: StartResponse, release: Callable[[], None]) -> None:
        self._start_response = start_response
        self._release = release
        self._unsent = math.inf

    def start_response(
        self, status: str, headers: list[tuple[str, str]], exc_info: Any = None
    ) -> Any:
        for name, value in headers:
            if name.lower() == "content-length" and value.isdecimal():
                self._unsent = int(value)
        return self._start_response(status, headers, exc_info)

    def __iter__(self) -> Iterator[bytes]:
        try:
            for piece in self.body:
                self._unsent -= len(piece)
                # Before the last byte, so that the caller's next request finds the slot free.
                if self._unsent <= 0:
                    self._release()
                yield piece
        finally:
            self._release()

    def close(self) -> None:
        try:
            if hasattr(self.body, "close"):
                self.body.close()
        finally:
            self._release()


def _is_websocket(site: Site, environ: WSGIEnvironment, plan: Plan) -> bool:
    """Anyone can send `Upgrade`, so the app's routes or the server must say so too."""
    if environ["HTTP_UPGRADE"].lower() != "websocket":
        return False
    if "wsgi.websocket" in environ and plan.route is None:  # gevent-websocket upgrades any path.
        return True
    return site.framework.is_websocket(environ)


def _as_text(headers: list[Header]) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]


def _exposing(cors: Cors, start_response: StartResponse) -> StartResponse:
    def start_exposing(status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Any:
        raw = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        return start_response(status, _as_text(cors.exposing(raw)), exc_info)

    return start_exposing


def _adding_figures(figures: list[Header], start_response: StartResponse) -> StartResponse:
    def start_with_figures(
        status: str, headers: list[tuple[str, str]], exc_info: Any = None
    ) -> Any:
        own = [header for header in headers if header[0].lower() not in _RATE_HEADERS]
        return start_response(status, own + _as_text(figures), exc_info)

    return start_with_figures


def _send_answer(answer: Answer, start_response: StartResponse) -> Iterable[bytes]:
    reason, body = answer.reason or _REASONS.get(answer.status, "Unknown"), answer.body
    start_response(f"{answer.status} {reason}", _as_text(answer.headers))
    if len(body) <= CHUNK_BYTES:
        return [body[:]]
    return (body[offset : offset + CHUNK_BYTES] for offset in range(0, len(body), CHUNK_BYTES))
