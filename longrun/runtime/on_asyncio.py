"""The asyncio runtime. It uses the loop directly, since anyio's tasks cost five times as much."""

import asyncio
import socket
import threading
import types
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Generator
from contextvars import Context
from typing import Any

from msgspec import Struct

from longrun.runtime.base import Coro, DeadlinePassed, Runtime, S, Selectable, T, Task
from longrun.runtime.executor import RoutingExecutor
from longrun.runtime.lingering import LingeringTask
from longrun.runtime.timers import REAL_TIMERS, Timers
from longrun.runtime.workers import BoundedWorkers


class _AsyncioNap:
    __slots__ = ("_future", "_runtime", "_thread")

    def __init__(self, runtime: "AsyncioRuntime") -> None:
        self._runtime = runtime
        self._thread = threading.get_ident()
        self._future: asyncio.Future[None] = runtime.loop.create_future()

    def wake(self) -> None:
        if threading.get_ident() == self._thread:
            self.wake_on_loop()
        else:
            self._runtime.soon(self.wake_on_loop)

    def wake_on_loop(self) -> None:
        if not self._future.done():
            self._future.set_result(None)

    def sleep(self) -> Awaitable[None]:
        return self._future


class _Timeout(Struct):
    """`asyncio.timeout` on longrun's clocks, which tests move, and at a third of its cost."""

    _runtime: "AsyncioRuntime"
    _timers: Timers
    _deadline: float
    _task: "asyncio.Task[Any] | None"  # Until the block ends.
    _timer: Any = None
    _has_rung: bool = False

    def __enter__(self) -> None:
        self._timer = self._timers.call_at(self._deadline, self._ring_soon)

    def __exit__(self, raised: object, *_: object) -> None:
        task, self._task = self._task, None
        self._timers.cancel(self._timer)
        if self._has_rung and task and not task.uncancel() and raised is asyncio.CancelledError:
            raise DeadlinePassed from None

    def _ring_soon(self) -> None:
        self._runtime.soon(self._ring)

    def _ring(self) -> None:
        self._has_rung = self._task is not None and self._task.cancel()


class _Reader:
    """Stays registered between waits, since adding and removing a reader costs 15 µs.

    It has a descriptor of its own, so any thread may shut the socket down and close it. That, like
    anything else that comes while nobody waits, ends the registration.
    """

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        sock: Selectable,
        readers: dict[Selectable, "_Reader"],
    ) -> None:
        self.wanted: tuple[Callable[[Any], object], _AsyncioNap] | None = None
        self.received: Any = None
        twin = socket.fromfd(sock.fileno(), socket.AF_INET, socket.SOCK_STREAM)
        descriptor, close = twin.fileno(), weakref.finalize(self, twin.close)

        def on_readable() -> None:
            if self.wanted is None:
                loop.remove_reader(descriptor)
                del readers[sock]
                close()
            elif self.received is None:
                read, sleeper = self.wanted
                # Here, or the loop would report the same bytes again before the sleeper has run.
                self.received = read(sock)
                if self.received is not None:
                    sleeper.wake_on_loop()

        loop.add_reader(descriptor, on_readable)
        readers[sock] = self


class AsyncioRuntime(Runtime):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._inbox: deque[Callable[[], object]] = deque()
        self._inbox_announced = False
        self._readers: dict[Selectable, _Reader] = {}
        self._routes_threads = False

    @property
    def closed(self) -> bool:
        return self.loop.is_closed()

    @property
    def stalled(self) -> bool:
        try:
            return not self.loop.is_running() or asyncio.get_running_loop() is self.loop
        except RuntimeError:
            return False

    def nap(self) -> _AsyncioNap:
        return _AsyncioNap(self)

    def spawn(self, flow: Coro[None], context: Context | None = None, linger: float = 0.0) -> Task:
        if not linger:
            return asyncio.Task(flow, loop=self.loop, name="longrun", context=context)
        task = LingeringTask(flow, loop=self.loop, name="longrun", context=context)
        task.linger = linger
        return task

    def current_task(self) -> Task | None:
        return asyncio.current_task()

    def route_threads(self, choose: Callable[[], BoundedWorkers | None]) -> None:
        if not self._routes_threads:
            self._routes_threads = True
            self.loop.set_default_executor(RoutingExecutor(choose))

    def soon(self, callback: Callable[[], object]) -> None:
        # Waking the loop is a system call, so a burst of callbacks shares one.
        self._inbox.append(callback)
        if not self._inbox_announced:
            self._inbox_announced = True
            try:
                self.loop.call_soon_threadsafe(self._empty_inbox)
            except RuntimeError:  # The loop has closed, and its tasks with it.
                self._inbox.clear()

    def _empty_inbox(self) -> None:
        self._inbox_announced = False
        while self._inbox:
            self._inbox.popleft()()

    @types.coroutine
    def let_others_run(self) -> Generator[None, None, None]:
        yield

    def until(self, timers: Timers, deadline: float) -> _Timeout:
        return _Timeout(self, timers, deadline, asyncio.current_task(self.loop))

    async def ready(self, sock: Selectable, timeout: float, *, to_write: bool = False) -> None:
        loop, nap, descriptor = self.loop, _AsyncioNap(self), sock.fileno()
        (loop.add_writer if to_write else loop.add_reader)(descriptor, nap.wake_on_loop)
        try:
            await self._sleep(nap, timeout)
        finally:
            (loop.remove_writer if to_write else loop.remove_reader)(descriptor)

    async def receive(self, sock: S, timeout: float, read: Callable[[S], T | None]) -> T:
        try:
            reader = self._readers.get(sock) or _Reader(self.loop, sock, self._readers)
        except OSError:  # No descriptor is to be had, and the reply is on its way.
            return await super().receive(sock, timeout, read)
        nap = _AsyncioNap(self)
        timer = REAL_TIMERS.call_at(REAL_TIMERS.now() + timeout, nap.wake)
        reader.wanted = read, nap
        try:
            await nap.sleep()
        finally:
            REAL_TIMERS.cancel(timer)
            received: T | None = reader.received
            reader.wanted = reader.received = None
        # Tried even if the time is up, since a blocked event loop may have used it.
        if received is None and (received := read(sock)) is None:
            raise DeadlinePassed
        return received

    def was_aborted(self, error: BaseException) -> bool:
        if not isinstance(error, asyncio.CancelledError):
            return False
        task = asyncio.current_task(self.loop)
        return task is not None and task.cancelling() > 0
