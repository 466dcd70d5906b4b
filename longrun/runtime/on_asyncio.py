"""The asyncio runtime. It uses the loop directly, since anyio's tasks cost five times as much."""

import asyncio
import os
import socket
import types
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from typing import Any, TypeVar

from longrun.runtime.base import DeadlinePassed, Flow, Runtime, receive_now
from longrun.runtime.timers import REAL_TIMERS, Timers

T = TypeVar("T")


class _LingeringTask(asyncio.Task[None]):
    """A task that gets time to finish when `asyncio.run` cancels all that is left."""

    linger = 0.0

    def cancel(self, msg: Any = None) -> bool:
        loop = self.get_loop()
        # Every other cancellation comes from inside the running loop.
        if loop.is_running() or not self.linger or self.done():
            return super().cancel(msg)
        abort = partial(loop.call_soon_threadsafe, self.cancel)
        timer = REAL_TIMERS.call_at(REAL_TIMERS.now() + self.linger, abort)
        self.add_done_callback(lambda _: REAL_TIMERS.cancel(timer))
        return True


class _AsyncioNap:
    __slots__ = ("_future", "_runtime")

    def __init__(self, runtime: "AsyncioRuntime") -> None:
        self._runtime = runtime
        self._future: asyncio.Future[None] = runtime.loop.create_future()

    def wake(self) -> None:
        if asyncio._get_running_loop() is self._runtime.loop:
            self.wake_on_loop()
        else:
            self._runtime.soon(self.wake_on_loop)

    def wake_on_loop(self) -> None:
        if not self._future.done():
            self._future.set_result(None)

    def sleep(self) -> Awaitable[None]:
        return self._future


class _Reader:
    """Stays registered between waits, since adding and removing a reader costs 15 µs.

    It has a descriptor of its own, so any thread may shut the socket down and close it. That, like
    anything else that comes while nobody waits, ends the registration.
    """

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        sock: socket.socket,
        readers: dict[socket.socket, "_Reader"],
    ) -> None:
        self.is_wanted = False
        self.sleeper: _AsyncioNap | None = None
        self.received: bytes | None = None
        descriptor = os.dup(sock.fileno())
        close = weakref.finalize(self, os.close, descriptor)

        def on_readable() -> None:
            if not self.is_wanted:
                loop.remove_reader(descriptor)
                del readers[sock]
                close()
            elif self.received is None:
                try:
                    self.received = receive_now(sock)
                except OSError:
                    self.received = b""
                if self.received is not None and self.sleeper is not None:
                    self.sleeper.wake_on_loop()

        readers[sock] = self
        loop.add_reader(descriptor, on_readable)


@types.coroutine
def _resume(work: Flow[T], waits_for: object) -> Generator[object, None, T]:
    """Await a coroutine that has taken its first step already."""
    try:
        while True:
            try:
                yield waits_for
            except BaseException as error:
                waits_for = work.throw(error)
            else:
                waits_for = work.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result


class AsyncioRuntime(Runtime):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._inbox: deque[Callable[[], object]] = deque()
        self._inbox_announced = False
        self._readers: dict[socket.socket, _Reader] = {}

    @property
    def closed(self) -> bool:
        return self.loop.is_closed()

    @property
    def stalled(self) -> bool:
        return not self.loop.is_running() or asyncio._get_running_loop() is self.loop

    def nap(self) -> _AsyncioNap:
        return _AsyncioNap(self)

    def spawn(self, flow: Flow[None], linger: float = 0.0) -> Callable[[], object]:
        task = _LingeringTask(flow, loop=self.loop, name="longrun")
        task.linger = linger
        return task.cancel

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

    async def within(self, timers: Timers, deadline: float, work: Flow[T]) -> T:
        try:
            waits_for = work.send(None)
        except StopIteration as stop:  # Most bodies have arrived already, and need no timer.
            result: T = stop.value
            return result
        task = asyncio.current_task(self.loop)
        assert task is not None
        waiting, rang = True, False

        def ring() -> None:
            nonlocal rang
            rang = waiting and task.cancel()

        timer = timers.call_at(deadline, partial(self.soon, ring))
        try:
            return await _resume(work, waits_for)
        except asyncio.CancelledError:
            if rang and not task.uncancel():
                raise DeadlinePassed from None
            raise
        finally:
            waiting = False
            timers.cancel(timer)

    async def ready(self, sock: socket.socket, timeout: float, *, to_write: bool = False) -> None:
        loop, nap, descriptor = self.loop, _AsyncioNap(self), sock.fileno()
        (loop.add_writer if to_write else loop.add_reader)(descriptor, nap.wake_on_loop)
        try:
            await self._sleep(nap, timeout)
        finally:
            (loop.remove_writer if to_write else loop.remove_reader)(descriptor)

    async def receive(self, sock: socket.socket, timeout: float, awake_until: float = 0.0) -> bytes:
        reader = self._readers.get(sock) or _Reader(self.loop, sock, self._readers)
        reader.is_wanted = True
        try:
            while reader.received is None and REAL_TIMERS.now() < awake_until:
                await self.let_others_run()
            if reader.received is None:
                reader.sleeper = _AsyncioNap(self)
                await self._sleep(reader.sleeper, timeout)
        finally:
            received = reader.received
            reader.is_wanted, reader.received, reader.sleeper = False, None, None
        # Tried even if the time is up, since a blocked event loop may have used it.
        if received is None and (received := receive_now(sock)) is None:
            raise DeadlinePassed
        return received

    def was_aborted(self, error: BaseException) -> bool:
        if not isinstance(error, asyncio.CancelledError):
            return False
        task = asyncio.current_task(self.loop)
        return task is not None and task.cancelling() > 0
