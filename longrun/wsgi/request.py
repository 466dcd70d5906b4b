"""A WSGI request, and the stand-in for a server that its job talks to."""

import io
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any
from wsgiref.types import WSGIApplication, WSGIEnvironment

from longrun.core.record import Body, Header
from longrun.http.capture import Capture
from longrun.http.request import Request
from longrun.runtime.threads import THREADS, run_blocking

_READ_BYTES = 64 << 10
_NEEDS_LENGTH = "This server cannot read a body without a Content-Length."
# These reach the connection, which a job does not have.
_OF_THE_CONNECTION = (
    "HTTP_TRANSFER_ENCODING",
    "gunicorn.socket",
    "waitress.client_disconnected",
    "werkzeug.socket",
    "wsgi.early_hints",
    "wsgi.file_wrapper",
)


def decode_path(path: str) -> str:
    """PEP 3333 hands over a path's bytes as Latin-1."""
    return path.encode("latin-1", "replace").decode(errors="replace")


@cache
def _environ_key(name: bytes) -> str:
    key = name.decode().upper().replace("-", "_")
    return key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"


class WsgiRequest(Request):
    runtime = THREADS

    def __init__(
        self, app: WSGIApplication, environ: WSGIEnvironment, method: str, path: str
    ) -> None:
        self._app = app
        self._received = 0
        self.native = environ
        self.method = method
        self.path = path

    def header(self, name: bytes) -> bytes | None:
        value: str | None = self.native.get(_environ_key(name))
        return None if value is None else value.encode("latin-1", "replace")

    @property
    def waits_block_others(self) -> bool:  # type: ignore[override]
        return not self.native.get("wsgi.multithread")

    def raw_headers(self) -> Iterator[tuple[bytes, bytes]]:
        for key, value in self.native.items():
            if key.startswith("HTTP_") or (key in ("CONTENT_TYPE", "CONTENT_LENGTH") and value):
                name = key.removeprefix("HTTP_").replace("_", "-")
                yield name.encode("latin-1", "replace"), value.encode("latin-1", "replace")

    def raw_query(self) -> bytes:
        return (self.native.get("QUERY_STRING") or "").encode("latin-1", "replace")

    def mount(self) -> str:
        return decode_path(self.native.get("SCRIPT_NAME") or "").rstrip("/")

    def peer(self) -> str:
        return self.native.get("REMOTE_ADDR") or ""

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

    async def ask_app(self, method: str, path: str, headers: list[Header]) -> list[Header]:
        own = ("HTTP_", "CONTENT_", "REMOTE_USER", "RAW_URI", "REQUEST_URI", "werkzeug.request")
        environ = {key: it for key, it in self.native.items() if not key.startswith(own)}
        environ |= {_environ_key(name): value.decode("latin-1") for name, value in headers}
        environ |= {"REQUEST_METHOD": method, "PATH_INFO": path.encode().decode("latin-1")}
        environ |= {"QUERY_STRING": "", "wsgi.input": io.BytesIO()}
        found: list[Header] = []

        def start_response(
            status: str, headers: list[tuple[str, str]], exc_info: Any = None
        ) -> Any:
            found[:] = [(name.encode("latin-1"), it.encode("latin-1")) for name, it in headers]
            return lambda piece: None

        body = self._app(environ, start_response)
        try:
            next(iter(body), None)
        finally:
            if hasattr(body, "close"):
                body.close()
        return found

    def call_app(self, body: Body, hidden: frozenset[bytes], capture: Capture) -> Any:
        environ = dict(self.native)
        for key in (*_OF_THE_CONNECTION, *map(_environ_key, hidden)):
            environ.pop(key, None)
        environ["wsgi.input"] = (
            io.BytesIO(body) if isinstance(body, bytes) else io.BufferedReader(_BodyReader(body))
        )
        environ["wsgi.multithread"] = True
        if len(body) or environ.get("CONTENT_LENGTH"):
            environ["CONTENT_LENGTH"] = str(len(body))
        return _serve(self.site.job_app, environ, capture)


async def _serve(app: WSGIApplication, environ: WSGIEnvironment, capture: Capture) -> None:
    """Call, iterate and close on one thread, since frameworks keep a request's state there."""
    has_started = False

    def start_response(
        status: str, headers: list[tuple[str, str]], exc_info: Any = None
    ) -> Callable[[bytes], None]:
        nonlocal has_started
        if exc_info and (capture.size or capture.is_whole):  # Too late for an error page.
            raise exc_info[1].with_traceback(exc_info[2])
        if has_started and not exc_info:
            raise RuntimeError("the app called start_response again without exc_info")
        has_started = True
        code, _, reason = status.partition(" ")
        encoded = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
        capture.start(int(code), encoded, reason or " ")
        return write

    def write(piece: bytes) -> None:
        if not piece or capture.is_whole:
            return
        # A client has its answer once the declared length has come, whatever the app does next.
        is_last = capture.length == capture.size + len(piece)
        run_blocking(capture.finish(bytes(piece)) if is_last else capture.write(bytes(piece)))

    body = app(environ, start_response)
    try:
        for piece in body:
            write(piece)
        if not capture.is_whole:
            await capture.finish()
    finally:
        if hasattr(body, "close"):
            body.close()


class _BodyReader(io.RawIOBase):
    def __init__(self, body: Body) -> None:
        self._body = body
        self._offset = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._body[self._offset : self._offset + len(buffer)]
        buffer[: len(piece)] = piece
        self._offset += len(piece)
        return len(piece)
