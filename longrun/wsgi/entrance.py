"""How a stored request gets into a WSGI app."""

import sys
from typing import Any
from wsgiref.types import WSGIApplication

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
        return site.framework.outermost() or self._middleware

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
