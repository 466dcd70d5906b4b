"""The stand-in for a server that a job's app talks to."""

# Or each job would work out the annotations of the functions that are made for it.
from __future__ import annotations

import io
from collections.abc import Callable
from typing import Any
from wsgiref.types import WSGIEnvironment

from longrun.core.outcome import Body
from longrun.engine.run import Run
from longrun.http.capture import Capture
from longrun.runtime.threads import run_blocking
from longrun.wsgi.request import as_bytes, environ_key

# These reach the connection, which a job does not have.
_OF_THE_CONNECTION = (
    "HTTP_TRANSFER_ENCODING",
    "gunicorn.socket",
    "waitress.client_disconnected",
    "werkzeug.socket",
    "wsgi.early_hints",
    "wsgi.file_wrapper",
)


class WsgiJob(Capture, eq=False):
    async def do(self, run: Run) -> None:
        """Call, iterate and close on one thread, since frameworks keep a request's state there."""

        def start_response(
            status: str, headers: list[tuple[str, str]], exc_info: Any = None
        ) -> Callable[[bytes], None]:
            if exc_info and (
                self.size or self.is_whole or self.stream
            ):  # Too late for an error page.
                raise exc_info[1].with_traceback(exc_info[2])
            if self.first_headers is not None and not exc_info:
                raise RuntimeError("the app called start_response again without exc_info")
            code, _, reason = status.partition(" ")
            self.start(run, int(code), as_bytes(headers), reason or " ")
            return write

        def write(piece: bytes) -> None:
            if piece and not self.is_whole:
                # A client has its answer once the declared length has come, whatever follows.
                is_last = self.length == self.size + len(piece)
                run_blocking(
                    self.finish(run, bytes(piece)) if is_last else self.write(bytes(piece))
                )

        body = self.request.site.job_app(self._copy_environ(), start_response)
        try:
            for piece in body:
                write(piece)
            if not self.is_whole:
                if self.stream is not None:
                    self.stream.heed_a_stop()
                await self.finish(run)
        finally:
            if hasattr(body, "close"):
                body.close()

    def _copy_environ(self) -> WSGIEnvironment:
        environ, body = dict(self.request.native), self.body
        for key in (*_OF_THE_CONNECTION, *map(environ_key, self.hidden_headers())):
            environ.pop(key, None)
        environ["wsgi.input"] = (
            io.BytesIO(body) if isinstance(body, bytes) else io.BufferedReader(_BodyReader(body))
        )
        environ["wsgi.multithread"] = True
        if len(body) or environ.get("CONTENT_LENGTH"):
            environ["CONTENT_LENGTH"] = str(len(body))
        return environ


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
