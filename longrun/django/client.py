"""Sends the requests of Django's test client through longrun."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.db import connections
from django.http import HttpResponse

from longrun import Longrun, current_job
from longrun.frameworks.django import FORCED_USER
from longrun.http.replay import RESUMED
from longrun.runtime.databases import TEST_TRANSACTIONS
from longrun.wsgi import LongrunMiddleware

C = TypeVar("C")
_EXCHANGE = "longrun.test_exchange"  # In the environ, as a name, which a stored request keeps.
_exchanges: WeakValueDictionary[str, "_Exchange"] = WeakValueDictionary()


def reroute(client: C, longrun: Longrun) -> C:
    own: Any = client
    if isinstance(own.handler, _Handler):
        return client
    own.handler = _Handler(own.handler, longrun)
    if force := getattr(own, "force_authenticate", None):  # DRF's tells only the view.

        def force_authenticate(user: Any = None, token: Any = None) -> None:
            own.defaults[FORCED_USER] = user
            force(user, token)

        def logout(original: Any = own.logout) -> None:
            own.defaults[FORCED_USER] = None
            original()

        own.force_authenticate, own.logout = force_authenticate, logout
    return client


class _Exchange:
    """One request of the client's."""

    def __init__(self, handler: Any, environ: dict[str, Any]) -> None:
        environ[_EXCHANGE] = name = os.urandom(8).hex()
        _exchanges[name] = self
        self.handler = handler
        self.environ = environ
        self.response: Any = None  # The view's, once it has one.
        self.is_passed = False  # Whether it went to the view as an ordinary request.
        # A job's thread would not see what the test has done in its transaction.
        self.connections = [
            it for it in connections.all(initialized_only=True) if it.in_atomic_block
        ]
        TEST_TRANSACTIONS.update(block for it in self.connections for block in it.atomic_blocks)


class _Handler:
    """Stands in for a client's handler, which takes an environ and gives a response."""

    def __init__(self, handler: Any, longrun: Longrun) -> None:
        # `_sent` keeps each exchange for as long as its job may go on.
        vars(self).update(_handler=handler, _gate=_Gate(_AsWsgi(handler), longrun), _sent=[])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._handler, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._handler, name, value)

    def __call__(self, environ: dict[str, Any]) -> Any:
        exchange, started = _Exchange(self._handler, environ), []
        self._sent.append(exchange)
        environ |= {"wsgi.multiprocess": False, "wsgi.multithread": True}
        body = b"".join(self._gate(environ, lambda *start: started.append(start)))
        status, headers = int(started[-1][0][:3]), started[-1][1]
        response = exchange.response  # It has `context_data`, DRF's `data` and the like.
        if response is None or not (exchange.is_passed or _is(response, status, body)):
            response = HttpResponse(body, status=status)
            del response["Content-Type"]
            response.wsgi_request = WSGIRequest({**environ, "CONTENT_LENGTH": "0"})
        for name, value in headers:
            if name.lower() != "set-cookie":
                response[name] = value
            elif response is not exchange.response:
                response.cookies.load(value)
        if "Location" in response and not hasattr(response, "url"):  # `follow=True` reads it.
            response.url = response["Location"]
        return response


def _is(response: Any, status: int, body: bytes) -> bool:
    return not response.streaming and (response.status_code, response.content) == (status, body)


class _Gate(LongrunMiddleware):
    """Any client's may take up a job, and then lends `identify` what the first request had."""

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        exchange = _exchanges.get(environ.get(_EXCHANGE, ""))
        if exchange is None or RESUMED not in environ:
            return super().__call__(environ, start_response)
        environ[FORCED_USER] = exchange.environ.get(FORCED_USER)
        with _sharing(exchange.connections):
            return super().__call__(environ, start_response)


class _AsWsgi(WSGIHandler):  # type: ignore[misc]
    def __init__(self, handler: Any) -> None:
        self._handler = handler

    def __call__(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        # A job that a live server began has none.
        exchange = _exchanges.get(environ.get(_EXCHANGE, "")) or _Exchange(self._handler, {})
        is_job, is_passed = current_job() is not None, environ is exchange.environ
        with _sharing(exchange.connections if is_job else ()):
            response = exchange.handler(environ)
            body = [] if is_passed else list(response)
        if is_passed or is_job:  # Or longrun only asks for the CORS headers.
            exchange.response, exchange.is_passed = response, is_passed
        cookies = [("Set-Cookie", it.OutputString()) for it in response.cookies.values()]
        status = f"{response.status_code} {response.reason_phrase}"
        start_response(status, [*response.items(), *cookies])
        return body


@contextmanager
def _sharing(shared: Iterable[Any]) -> Iterator[None]:
    with ExitStack() as stack:
        for connection in shared:
            connection.inc_thread_sharing()
            stack.callback(connection.dec_thread_sharing)
            connections[connection.alias] = connection
            stack.callback(connections.__delitem__, connection.alias)
        yield
