"""Moves bytes between a WSGI server, the request flow and the app."""

# Or each request would work out the annotations of the functions that are made for it.
from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from longrun.core.errors import ConfigError
from longrun.frameworks.host import Host
from longrun.http.flow import Passage
from longrun.http.identity import is_async
from longrun.http.pages.urls import PAGE_MARK
from longrun.http.rate_limits import RATE_HEADERS, with_figures
from longrun.http.replay import RESUMED
from longrun.http.reply import Download, Reply
from longrun.http.router import Plan
from longrun.http.service import Longrun
from longrun.runtime.servers import is_being_spawned, is_under_gunicorn
from longrun.runtime.threads import THREADS, iterate_blocking, run_blocking
from longrun.wsgi.entrance import WsgiEntrance
from longrun.wsgi.job import WsgiJob
from longrun.wsgi.request import WsgiRequest, as_bytes, as_text, decode_path

logger = logging.getLogger("longrun")

_PAGE_MARK = PAGE_MARK.decode()
_RATE_HEADERS = frozenset(name.decode() for name in RATE_HEADERS)
_REASONS = {status.value: status.phrase for status in HTTPStatus}


class LongrunMiddleware:
    """Wraps a WSGI app. Compression middleware goes outside it."""

    def __init__(self, app: WSGIApplication, longrun: Longrun) -> None:
        self.app = app
        self.longrun = longrun
        self._host = Host(app, longrun)
        if is_async(app):
            raise ConfigError("this is an ASGI app: use longrun.asgi.LongrunMiddleware")
        if is_async(longrun.identify):
            raise ConfigError(
                "under WSGI, identify and its lookup must be plain functions, not async"
            )
        if not is_being_spawned():  # A server may run no more of our code on its main thread.
            self._host.engine.drain_on_stop_signal(before_the_server=False)
        self._entrance = self._host.entrance = WsgiEntrance(self)
        self._host.start()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        host = self._host
        if not host.is_ready:
            self._begin()
        method, path = environ["REQUEST_METHOD"].upper(), environ.get("PATH_INFO") or "/"
        if not path.isascii():
            path = decode_path(path)
        if host.route_tables != host.tables_as_read:
            host.learn_late_routes()
        plan = host.plan(method, path)
        if _PAGE_MARK in environ.get("QUERY_STRING", ""):
            query = environ["QUERY_STRING"].encode("latin-1", "replace")
            plan, query = host.plan_of_page(method, path, query)
            environ["QUERY_STRING"] = query.decode("latin-1")
        if RESUMED in environ and environ[RESUMED].replay.host is host:
            request = WsgiRequest(host.site, environ, method, path)
            resuming = host.flow.resume(request, environ.pop(RESUMED), WsgiJob)
            return _send_reply(run_blocking(resuming), start_response)
        if plan is None or ("HTTP_UPGRADE" in environ and self._is_websocket(environ, plan)):
            return self.app(environ, start_response)
        has_several = not host.engine.is_shared and bool(environ.get("wsgi.multiprocess"))
        if has_several or host.may_have_siblings:
            run_blocking(host.check_alone(THREADS, server_says_not=has_several))

        request = WsgiRequest(host.site, environ, method, path)
        if RESUMED in environ:  # It is on its way to another of longrun's middlewares.
            return self.app(environ, start_response)
        outcome = run_blocking(host.flow.handle(request, plan, host.cors, WsgiJob))
        if isinstance(outcome, Reply):
            return _send_reply(outcome, start_response)
        if outcome.figures:
            start_response = _amending(outcome, start_response)
        if outcome.slots:
            return self._pass_with_slots(outcome, environ, start_response)
        return self.app(environ, start_response)

    def _begin(self) -> None:
        self._host.prepare()
        self._host.serve(self._entrance)
        has_heard = self._host.engine.drain_on_stop_signal(before_the_server=False)
        if not has_heard and is_under_gunicorn() and self._host.routes:
            logger.warning(
                "This worker may miss its stop signal, and its jobs be killed before they have "
                "drained: with --preload, call lr.start() in gunicorn's post_worker_init hook"
            )

    def _is_websocket(self, environ: WSGIEnvironment, plan: Plan) -> bool:
        """Anyone can send `Upgrade`, so the app's routes or the server must say so too."""
        if environ["HTTP_UPGRADE"].lower() != "websocket":
            return False
        is_upgraded = "wsgi.websocket" in environ  # gevent-websocket upgrades any path.
        return (is_upgraded and plan.route is None) or self._host.site.framework.is_websocket(
            environ
        )

    def _pass_with_slots(
        self, passage: Passage, environ: WSGIEnvironment, start_response: StartResponse
    ) -> Iterable[bytes]:
        def release() -> None:
            run_blocking(self._host.engine.release(THREADS, passage.slots))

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


def _amending(passage: Passage, start_response: StartResponse) -> StartResponse:
    def start_amended(status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Any:
        if passage.cors is None:  # Which spares the app's headers a trip to bytes and back.
            headers = with_figures(headers, as_text(passage.figures), _RATE_HEADERS)
        else:
            headers = as_text(passage.amend(as_bytes(headers)))
        return start_response(status, headers, exc_info)

    return start_amended


def _send_reply(reply: Reply, start_response: StartResponse) -> Iterable[bytes]:
    reason = reply.reason or _REASONS.get(reply.status, "Unknown")
    write = start_response(f"{reply.status} {reason}", as_text(reply.headers))
    body = reply.body
    if isinstance(body, bytes):
        return [body]
    if isinstance(body, Download):
        return _pieces_of(body)
    if callable(write):  # Only this makes waitress send the headers before the first piece.
        write(b"")
    return iterate_blocking(body)


def _pieces_of(body: Download) -> Iterator[bytes]:
    while body:
        yield run_blocking(body.next_piece())
