"""The trio runtime."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import Context, copy_context
from functools import partial

import trio

from longrun.runtime.base import Coro, DeadlinePassed, Runtime, Selectable, Task
from longrun.runtime.timers import REAL_TIMERS, Timers


class _TrioNap:
    __slots__ = ("_event", "_runtime")

    def __init__(self, runtime: "TrioRuntime") -> None:
        self._runtime = runtime
        self._event = trio.Event()

    def wake(self) -> None:
        self._runtime.soon(self._event.set)

    def sleep(self) -> Awaitable[None]:
        return self._event.wait()


class TrioRuntime(Runtime):
    def __init__(self) -> None:
        self._token = trio.lowlevel.current_trio_token()

    @property
    def closed(self) -> bool:
        try:
            self._token.run_sync_soon(bool, idempotent=True)
        except trio.RunFinishedError:
            return True
        return False

    @property
    def stalled(self) -> bool:
        on_loop = trio.lowlevel.in_trio_run() and trio.lowlevel.current_trio_token() is self._token
        return on_loop or self.closed

    def nap(self) -> _TrioNap:
        return _TrioNap(self)

    def spawn(self, flow: Coro[None], context: Context | None = None, linger: float = 0.0) -> Task:
        scope = trio.CancelScope(shield=True)

        async def abort_after_shutdown() -> None:
            try:
                await trio.sleep_forever()
            finally:
                scope.relative_deadline = linger

        async def run() -> None:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(abort_after_shutdown)
                # What a cancelled flow raises beside its cancel would bring trio itself down.
                with suppress(BaseExceptionGroup), scope:
                    await flow
                nursery.cancel_scope.cancel()

        # No nursery of the app's lives as long as a job may.
        context = copy_context() if context is None else context
        trio.lowlevel.spawn_system_task(run, name="longrun", context=context)
        return scope

    def soon(self, callback: Callable[[], object]) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(callback)

    def let_others_run(self) -> Awaitable[None]:
        return trio.lowlevel.cancel_shielded_checkpoint()

    @contextmanager
    def until(self, timers: Timers, deadline: float) -> Iterator[None]:
        with trio.CancelScope() as scope:
            timer = timers.call_at(deadline, partial(self.soon, scope.cancel))
            try:
                yield
            finally:
                timers.cancel(timer)
        if scope.cancelled_caught:
            raise DeadlinePassed

    def shield(self) -> AbstractContextManager[object]:
        return trio.move_on_after(5, shield=True)

    async def ready(self, sock: Selectable, timeout: float, *, to_write: bool = False) -> None:
        wait = trio.lowlevel.wait_writable if to_write else trio.lowlevel.wait_readable
        try:
            with self.until(REAL_TIMERS, REAL_TIMERS.now() + timeout):
                await wait(sock)
        except DeadlinePassed:
            pass

    def was_aborted(self, error: BaseException) -> bool:
        if isinstance(error, BaseExceptionGroup):
            return error.subgroup(trio.Cancelled) is not None
        return isinstance(error, trio.Cancelled)
