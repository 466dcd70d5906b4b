"""The stand-in for a server that a job's app talks to."""

import sys
from traceback import walk_stack, walk_tb

from msgspec import Struct

from longrun.asgi.types import Message, Scope
from longrun.core.record import Body
from longrun.engine.stopping import ask_first
from longrun.http.capture import Capture
from longrun.runtime.base import Runtime, Signal
from longrun.runtime.spool import CHUNK_BYTES, read_chunk

# Starlette's `BaseHTTPMiddleware` ends a broken stream as if it were whole, and only then raises.
_RELAY_MODULE = "starlette.middleware.base"


class JobConnection(Struct, eq=False):
    """A client that sends its body, takes the whole answer, and only then hangs up."""

    _runtime: Runtime
    _outer_scope: Scope
    scope: Scope  # The job's own copy.
    _body: Body
    _capture: Capture

    _offset: int | None = 0
    _has_started: bool = False
    _hung_up: bool = False
    _listeners: Signal | None = None
    end_is_held: bool = False

    async def receive(self) -> Message:
        offset = self._offset
        if offset is not None:
            chunk = await read_chunk(self._runtime, self._body, offset)
            more = offset + CHUNK_BYTES < len(self._body)
            self._offset = offset + CHUNK_BYTES if more else None
            return {"type": "http.request", "body": chunk, "more_body": more}
        if not self._hung_up:
            if self._listeners is None:
                self._listeners = Signal()
                # Django runs a view in a task of its own, which only a disconnect stops.
                ask_first(self._hang_up_if_heard)
            await self._runtime.wait(self._listeners)
        return {"type": "http.disconnect"}

    async def send(self, message: Message) -> None:
        capture, kind = self._capture, message["type"]
        if capture.is_whole or self.end_is_held:
            return
        if kind != ("http.response.body" if self._has_started else "http.response.start"):
            raise RuntimeError(f"a job cannot send the ASGI message {kind!r} at this point")
        if not self._has_started:
            self._has_started = True
            capture.start(int(message["status"]), list(message.get("headers", ())))
            # Middleware further out looks here for the route, for its logs and metrics.
            self._outer_scope.update({**self.scope, **self._outer_scope})
            return
        piece = bytes(message.get("body", b""))
        if message.get("more_body"):
            await capture.write(piece)
        elif self._hung_up and capture.length is None and not piece:
            return  # A stream that ends because its client has left is not whole.
        elif capture.may_be_cut_short and _is_relayed():
            await capture.write(piece)
            self.end_is_held = True
            self.hang_up()
        else:
            await capture.finish(piece)
            # The waiting request sends the answer before the app's background work begins.
            await self._runtime.let_others_run()
            self.hang_up()

    async def settle_held_end(self, raised: BaseException | None) -> None:
        """Only once the app has returned is it known whether its stream was whole."""
        if raised is None or not (self._runtime.was_aborted(raised) or _came_from_stream(raised)):
            await self._capture.finish()

    def hang_up(self) -> None:
        self._hung_up = True
        if self._listeners is not None:
            self._listeners.set()

    def _hang_up_if_heard(self) -> bool:
        if self._listeners is None or not self._listeners.sleepers:
            return False
        self.hang_up()
        return True


def _is_relayed() -> bool:
    return _RELAY_MODULE in sys.modules and any(
        frame.f_globals.get("__name__") == _RELAY_MODULE for frame, _ in walk_stack(None)
    )


def _came_from_stream(error: BaseException) -> bool:
    """Rather than from a background task or a clean-up, which leave the answer whole."""
    if isinstance(error, BaseExceptionGroup) and any(map(_came_from_stream, error.exceptions)):
        return True
    # Starlette wraps an error that has a handler, such as an `HTTPException`, in another.
    return any(
        frame.f_code.co_name == "stream_response"
        for link in (error, error.__cause__ or error)
        for frame, _ in walk_tb(link.__traceback__)
    )
