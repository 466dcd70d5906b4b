"""How a stored request gets into a WSGI app."""

import sys
from itertools import takewhile
from typing import Any
from wsgiref.types import WSGIApplication

from longrun.frameworks.layers import layers_of, may_rewrite_paths
from longrun.http.request import Request, Site
from longrun.http.stored_request import StoredRequest
from longrun.runtime.threads import THREADS
from longrun.wsgi.job import WsgiJob
from longrun.wsgi.request import WsgiRequest, environ_key, sent_uri


class WsgiEntrance:
    runtime = THREADS
    capture = WsgiJob

    def __init__(self, middleware: WSGIApplication) -> None:
        self._middleware = middleware

    def front(self, site: Site) -> Any:
        return site.framework.outermost() or self._middleware

    def note_origins(self) -> None:
        """The server does."""

    def requests(self, site: Site, stored: StoredRequest) -> list[Request]:
        """The mount prefix was split off by the server, or by middleware that needs it back."""
        layers = layers_of(getattr(site.app, "wsgi_app", None))
        around = list(takewhile(lambda it: it is not self._middleware, layers))
        mount, path = stored.mount, stored.rewritten_from or stored.mount + stored.path
        if not may_rewrite_paths(around):
            known = (it for layer in around for it in getattr(layer, "mounts", ()))  # A dispatcher.
            mounts = [mount.removesuffix(max(filter(mount.endswith, known), key=len, default=""))]
        elif "REQUEST_METHOD" in stored.native and not sent_uri(stored.native):
            return []
        else:  # The middleware gets all that it may want first, since it may not miss it.
            mounts = [mount[:at] for at, it in enumerate(f"{mount}/") if it == "/"]
        return [self._request(site, stored, it, path.removeprefix(it)) for it in mounts]

    def _request(self, site: Site, stored: StoredRequest, mount: str, path: str) -> Request:
        environ: dict[str, Any] = {
            "REQUEST_METHOD": stored.method,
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
        environ["SCRIPT_NAME"] = mount.encode().decode("latin-1")
        environ["PATH_INFO"] = path.encode().decode("latin-1")
        environ["wsgi.version"] = (1, 0)
        return WsgiRequest(site, environ, stored.method, stored.path)
