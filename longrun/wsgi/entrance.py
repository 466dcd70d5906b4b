"""How a stored request gets into a WSGI app."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from longrun.frameworks.layers import layers_of
from longrun.http.replay import RESUMED
from longrun.http.request import Site
from longrun.http.stored_request import StoredRequest
from longrun.runtime.threads import THREADS
from longrun.wsgi.job import WsgiJob
from longrun.wsgi.request import WsgiRequest, environ_key


class WsgiEntrance:
    runtime = THREADS
    capture = WsgiJob

    def __init__(self, middleware: WSGIApplication) -> None:
        self._middleware = middleware

    def front(self, site: Site) -> Any:
        app = site.framework.outermost()
        return self._middleware if app is None else partial(_enter_whole_app, app)

    def request(self, site: Site, stored: StoredRequest) -> WsgiRequest:
        environ: dict[str, Any] = {
            "REQUEST_METHOD": stored.method,
            "SCRIPT_NAME": stored.mount.encode().decode("latin-1"),
            "PATH_INFO": stored.path.encode().decode("latin-1"),
            "QUERY_STRING": stored.query.decode("latin-1"),
            "REMOTE_ADDR": stored.peer,
            "SERVER_NAME": "localhost",
            "SERVER_PORT": "443" if stored.scheme == "https" else "80",
            "SERVER_PROTOCOL": "HTTP/1.1",
            "wsgi.url_scheme": stored.scheme,
            "wsgi.errors": sys.stderr,
            "wsgi.multiprocess": False,
            "wsgi.run_once": False,
        }
        if "REQUEST_METHOD" in stored.native:
            environ |= stored.native
        else:
            environ |= {
                environ_key(name): value.decode("latin-1")
                for name, value in stored.headers.items()
                if name.isascii() and b"_" not in name  # It would pass for another.
            }
        environ["wsgi.version"] = (1, 0)
        return WsgiRequest(site, environ, stored.method, stored.path)


def _enter_whole_app(
    app: Any, environ: WSGIEnvironment, start_response: StartResponse
) -> Iterable[bytes]:
    """The mount prefix was split off by the server, or by middleware that needs it back."""
    mount, replay, refusal = environ["SCRIPT_NAME"], environ[RESUMED], list[Any]()

    def joined(prefix: str) -> WSGIEnvironment:
        path = prefix + environ["PATH_INFO"]
        return {**environ, "SCRIPT_NAME": mount.removesuffix(prefix), "PATH_INFO": path}

    def start_unless_lost(status: str, *rest: Any) -> Callable[[bytes], object]:
        if mount and status.startswith("404") and not replay.has_arrived:
            refusal.append(status)
            return refusal.append
        return start_response(status, *rest)

    known = (it for layer in layers_of(app.wsgi_app) for it in getattr(layer, "mounts", ()))
    prefix = max(filter(mount.endswith, known), key=len, default="")  # Of Werkzeug's dispatcher.
    yield from _body_of(app(joined(prefix), start_unless_lost), refusal)
    if refusal:
        yield from _body_of(app(joined(mount), start_response), [])


def _body_of(body: Iterable[bytes], refusal: list[Any]) -> Iterable[bytes]:
    try:
        yield from (piece for piece in body if not refusal)
    finally:
        if hasattr(body, "close"):
            body.close()
