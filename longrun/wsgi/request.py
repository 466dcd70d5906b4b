"""A WSGI request."""

import io
from collections.abc import Iterable
from functools import cached_property, lru_cache
from select import select
from socket import MSG_PEEK
from typing import Any
from wsgiref.types import WSGIEnvironment

from longrun.core.outcome import Header
from longrun.http.request import Request, Site
from longrun.http.stored_request import plain_part
from longrun.runtime.threads import THREADS

_READ_BYTES = 64 << 10
_NEEDS_LENGTH = "This server cannot read a body without a Content-Length."
_OF_THE_CALLER = ("HTTP_", "CONTENT_", "REMOTE_USER", "RAW_URI", "REQUEST_URI", "werkzeug.request")


def as_text(headers: Iterable[Header]) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers]


def as_bytes(headers: Iterable[tuple[str, str]]) -> list[Header]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]


def decode_path(path: str) -> str:
    """PEP 3333 hands over a path's bytes as Latin-1."""
    return path.encode("latin-1", "replace").decode(errors="replace")


def sent_uri(environ: WSGIEnvironment) -> str:
    """PEP 3333 has no word for it, but most servers do, and middleware leaves it alone."""
    return environ.get("RAW_URI") or environ.get("REQUEST_URI") or ""


@lru_cache(maxsize=256)
def environ_key(name: bytes) -> str:
    key = name.decode().upper().replace("-", "_")
    return key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"


@lru_cache(maxsize=256)
def _header_name(key: str) -> bytes:
    return key.removeprefix("HTTP_").replace("_", "-").lower().encode("latin-1", "replace")


class WsgiRequest(Request):
    runtime = THREADS
    holds_a_thread = True
    between_repeats = ","

    def __init__(self, site: Site, environ: WSGIEnvironment, method: str, path: str) -> None:
        self.site = site
        self._received = 0
        self.native = environ
        self.method = method
        self.path = path

    def header(self, name: bytes) -> bytes | None:
        value: str | None = self.native.get(environ_key(name))
        return None if value is None else value.encode("latin-1", "replace")

    @property
    def waits_block_others(self) -> bool:  # type: ignore[override]
        return not self.native.get("wsgi.multithread")

    @cached_property
    def by_name(self) -> dict[bytes, bytes]:  # type: ignore[override]
        return {
            _header_name(key): value.encode("latin-1", "replace")
            for key, value in self.native.items()
            if key.startswith(("HTTP_", "CONTENT_"))
        }

    def scheme(self) -> str:
        return self.native.get("wsgi.url_scheme") or "http"

    def raw_query(self) -> bytes:
        return (self.native.get("QUERY_STRING") or "").encode("latin-1", "replace")

    def mount(self) -> str:
        return decode_path(self.native.get("SCRIPT_NAME") or "").rstrip("/")

    def sent_path(self) -> bytes | None:
        uri = sent_uri(self.native)
        if not uri.startswith("/") or uri == self.path:
            return None
        return uri.encode("latin-1", "replace")

    def peer(self) -> str:
        return self.native.get("REMOTE_ADDR") or ""

    def plain_data(self) -> dict[str, Any]:
        return plain_part(self.native)

    async def receive(self) -> tuple[bytes, bool]:
        environ = self.native
        declared = environ.get("CONTENT_LENGTH")
        if declared:
            if not (declared.isascii() and declared.isdigit()):
                raise EOFError("Content-Length is not a number.")
            wanted = min(int(declared[-30:]) - self._received, _READ_BYTES)
        elif environ.get("wsgi.input_terminated"):
            wanted = _READ_BYTES
        elif "HTTP_TRANSFER_ENCODING" in environ:
            raise EOFError(_NEEDS_LENGTH)
        else:
            wanted = 0
        try:
            piece = environ["wsgi.input"].read(wanted) if wanted else b""
        except Exception:  # Each server has its own errors for a broken upload.
            raise EOFError from None
        # granian ends an upload that was cut short just as it ends a whole one.
        is_unverifiable = not declared and environ.get("SERVER_SOFTWARE") == "Granian"
        if is_unverifiable and (piece or "HTTP_TRANSFER_ENCODING" in environ):
            raise EOFError(_NEEDS_LENGTH)
        self._received += len(piece)
        return piece, bool(piece) and not (declared and self._received >= int(declared[-30:]))

    async def peek(self, most: int) -> bytes | None:
        body, more = bytearray(), True
        try:
            while more and len(body) <= most:
                piece, more = await self.receive()
                body += piece
        except EOFError:
            more = True
        self.native["wsgi.input"], self._received = io.BytesIO(body), 0
        return None if more else bytes(body)

    async def has_hung_up(self) -> bool:
        """PEP 3333 has no word for it, but some servers do."""
        environ = self.native
        if ask_waitress := environ.get("waitress.client_disconnected"):
            return bool(ask_waitress())
        connection = environ.get("gunicorn.socket") or environ.get("werkzeug.socket")
        if connection is None:
            return False
        try:
            return bool(select([connection], [], [], 0)[0]) and not connection.recv(1, MSG_PEEK)
        except (ValueError, BlockingIOError):  # TLS allows no peeking.
            return False
        except OSError:
            return True

    async def ask_app(self, method: str, path: str, headers: list[Header]) -> list[Header]:
        environ = {key: it for key, it in self.native.items() if not key.startswith(_OF_THE_CALLER)}
        environ |= {environ_key(name): value.decode("latin-1") for name, value in headers}
        environ |= {"REQUEST_METHOD": method, "PATH_INFO": path.encode().decode("latin-1")}
        environ |= {"QUERY_STRING": "", "wsgi.input": io.BytesIO()}
        found: list[Header] = []

        def start_response(
            status: str, headers: list[tuple[str, str]], exc_info: Any = None
        ) -> Any:
            found[:] = as_bytes(headers)
            return lambda piece: None

        body = self.site.app(environ, start_response)
        try:
            next(iter(body), None)
        finally:
            if hasattr(body, "close"):
                body.close()
        return found
