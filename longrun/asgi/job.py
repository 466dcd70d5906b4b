"""The stand-in for a server that a job's app talks to."""

from contextvars import Context
from typing import Any
from weakref import WeakKeyDictionary

import anyio.lowlevel
import anyio.to_thread

from longrun.asgi.types import Message, Scope
from longrun.core.outcome import PIECE_BYTES
from longrun.engine.run import Run
from longrun.frameworks import sse_starlette
from longrun.frameworks.asgiref import job_context
from longrun.http.capture import Capture
from longrun.runtime.base import Runtime, Signal, Task
from longrun.runtime.spool import read_piece

# anyio takes longer to find its limiter than a quick job takes to start.
_LIMITERS: WeakKeyDictionary[Runtime, anyio.CapacityLimiter] = WeakKeyDictionary()


class _WatchedScope(dict[str, Any]):
    """A router updates the scope from the task that goes on to call the handler.

    Cancelling a task above that one, across a task group, would cut the handler's clean-up short.
    """

    runtime: Runtime
    handlers_task: Task | None = None

    def update(self, *args: Any, **kwargs: Any) -> None:
        endpoint = self.get("endpoint")
        super().update(*args, **kwargs)
        if self.get("endpoint") is not endpoint:  # The app's own code updates it too.
            self.handlers_task = self.runtime.current_task()


class AsgiJob(Capture, eq=False):
    """A client that sends its body, takes the whole answer, and only then hangs up."""

    _run: Run = None  # type: ignore[assignment]  # From `do` on.
    _scope: Scope | None = None  # The job's own copy, while the app runs.
    _offset: int | None = 0
    _has_hung_up: bool = False
    _hang_up_heard: Signal | None = None
    _is_end_held: bool = False
    _threads_added: int = 0

    async def do(self, run: Run) -> None:
        self._run = run
        scope = self._scope = self._copy_scope(run)
        try:
            await self.request.site.job_app(scope, self._receive, self._send)
            if self._is_end_held:
                await self.finish(run)
        finally:
            self._scope = self._run = None  # type: ignore[assignment]  # No cycle keeps its answer.
            self._hang_up()
            if self._threads_added:
                _LIMITERS[run.runtime].total_tokens -= self._threads_added

    def context(self) -> Context | None:
        return job_context()

    def settle_in(self) -> None:
        """Starlette's sync handlers share a few threads, so a slow job adds one."""
        if self.is_whole or self._has_hung_up:
            return
        runtime = self.request.runtime
        if (threads := _LIMITERS.get(runtime)) is None:
            threads = _LIMITERS[runtime] = anyio.to_thread.current_default_thread_limiter()
        queued = 0 if threads.available_tokens > 0 else threads.statistics().tasks_waiting
        # The queue is first come, first served: a sync handler starts only with all before it.
        self._threads_added = 1 + (queued if queued and not self._is_async() else 0)
        threads.total_tokens += self._threads_added

    def interrupt(self, run: Run) -> bool:
        # Cancelling would not stop a sync handler's thread, and would throw its answer away.
        is_streaming = self.first_headers is not None and self.length is None
        if self._scope is None or self._is_end_held or not (is_streaming or self._is_async()):
            return False
        if self.request.site.framework.stops_by_hang_up:
            self._hang_up()
        else:
            run.cancel_task(getattr(self._scope, "handlers_task", None))
        return True

    def _is_async(self) -> bool:
        return self.request.site.framework.handler_is_async(self._scope or self.request.native)

    def _copy_scope(self, run: Run) -> Scope:
        request, hidden = self.request, self.hidden_headers()
        scope: Scope = dict(request.native)
        if self._route.kind.can_be_stopped:
            scope = watched = _WatchedScope(scope)
            watched.runtime = run.runtime
        if not hidden.isdisjoint(request.by_name):
            scope["headers"] = [it for it in scope["headers"] if it[0].lower() not in hidden]
        if extensions := scope.get("extensions"):
            # These write to the connection, which a job does not have.
            scope["extensions"] = {
                name: it for name, it in extensions.items() if not name.startswith("http.response.")
            }
        return scope

    async def _receive(self) -> Message:
        runtime, offset = self.request.runtime, self._offset
        if offset is not None:
            piece = await read_piece(runtime, self.body, offset)
            more = offset + PIECE_BYTES < len(self.body)
            self._offset = offset + PIECE_BYTES if more else None
            return {"type": "http.request", "body": piece, "more_body": more}
        if not self._has_hung_up:
            self._hang_up_heard = self._hang_up_heard or Signal()
            await runtime.wait((self._hang_up_heard,))
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        kind, scope = message["type"], self._scope
        if self.is_whole or self._is_end_held or scope is None:
            return
        if kind != ("http.response.start" if self.first_headers is None else "http.response.body"):
            raise RuntimeError(f"a job cannot send the ASGI message {kind!r} at this point")
        if self.first_headers is None:
            self.start(self._run, int(message["status"]), message.get("headers", ()))
            if (
                self.stream is not None
                and sse_starlette.may_have_sent(message["headers"])
                and not self._engine.drain_before_the_server()
            ):
                self.stream.interrupt()
            # Middleware further out looks here for the route, for its logs and metrics.
            native = self.request.native
            native.update({**scope, **native})
            return
        piece, run = bytes(message.get("body", b"")), self._run
        is_unmeasured = self.length is None and self.has_body
        if message.get("more_body"):
            await self.write(piece)
        elif is_unmeasured and self._has_hung_up and not piece:
            return  # A stream that ends because its client has left is not whole.
        elif is_unmeasured and not self.request.site.framework.ends_streams_honestly(scope):
            await self.write(piece)
            self._is_end_held = True  # It is whole only if the app now returns.
            self._hang_up()
        else:
            if self.stream is not None:
                # FastAPI ends an event stream whose generator has raised, in a task that this
                # has cancelled.
                await run.runtime.let_others_run()
                await anyio.lowlevel.checkpoint_if_cancelled()
                if not piece:
                    self.stream.heed_a_stop()
            await self.finish(run, piece)
            # The waiting request sends the answer before the app's background work begins.
            await run.runtime.let_others_run()
            self._hang_up()

    def _hang_up(self) -> None:
        self._has_hung_up = True
        if self._hang_up_heard is not None:
            self._hang_up_heard.set()
