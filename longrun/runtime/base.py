"""The few things that a flow needs from asyncio, trio or threads."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import Context, copy_context
from typing import Any, Protocol, TypeVar

from msgspec import Struct, field

from longrun.runtime.timers import REAL_TIMERS, Timers
from longrun.runtime.workers import WORKERS, BoundedWorkers

T = TypeVar("T")
Coro = Coroutine[Any, Any, T]
Deadline = tuple[Timers, float]


class Nap(Protocol):
    """One sleep of one task or thread."""

    def wake(self) -> None:
        """End the sleep: from any thread, any number of times, before or after it begins."""

    def sleep(self) -> Awaitable[object]: ...


class Selectable(Protocol):
    def fileno(self) -> int: ...


S = TypeVar("S", bound=Selectable)


class Task(Protocol):
    def cancel(self) -> object: ...


class Signal(Struct, eq=False):
    """Something that happens once, and that any runtime can wait for."""

    is_set: bool = False
    sleepers: dict[Nap, None] = field(default_factory=dict)  # Unlike a set, light while empty.

    def set(self) -> None:
        self.is_set = True
        while self.sleepers:
            try:
                self.sleepers.popitem()[0].wake()
            except KeyError:  # The last sleeper left on another thread.
                return


class DeadlinePassed(Exception):
    """What a runtime waited for took too long."""


class Runtime(ABC):
    """An event loop, or plain threads. Only the first ever suspends a flow."""

    suspends = True

    @property
    def closed(self) -> bool:
        """Whether nothing will run on it again."""
        return False

    @property
    def stalled(self) -> bool:
        """Whether its tasks would stand still while the current thread waits for them."""
        return False

    @abstractmethod
    def nap(self) -> Nap: ...

    @abstractmethod
    def spawn(self, flow: Coro[None], context: Context | None = None, linger: float = 0.0) -> Task:
        """Run `flow` apart from the caller, by default in a copy of its context.

        An event loop that is being shut down gives it `linger` seconds to finish.
        """

    def current_task(self) -> Task | None:
        """The caller's task, where one task can be cancelled apart from those above it."""
        return None

    def route_threads(self, choose: Callable[[], BoundedWorkers | None]) -> None:
        """Have `choose` say which threads take each call to the loop's default executor."""
        return

    @abstractmethod
    def soon(self, callback: Callable[[], object]) -> None:
        """Have `callback` called where this runtime's objects may be touched, from any thread."""

    @abstractmethod
    def let_others_run(self) -> Awaitable[None]: ...

    def until(self, timers: Timers, deadline: float) -> AbstractContextManager[object]:
        """A block that ends in `DeadlinePassed` if it still waits then. A thread waits on."""
        return nullcontext()

    def shield(self) -> AbstractContextManager[object]:
        """A block that may still wait, briefly, in a task that has been cancelled."""
        return nullcontext()

    @abstractmethod
    async def ready(self, sock: Selectable, timeout: float, *, to_write: bool = False) -> None:
        """Wait until the socket can be read or written, or `timeout` real seconds have passed."""

    async def receive(self, sock: S, timeout: float, read: Callable[[S], T | None]) -> T:
        """What `read` gives once it has something. Raises `DeadlinePassed` after `timeout`.

        `read` takes what has come on the socket, and neither blocks nor raises. To close such a
        socket, shut it down: an event loop may keep a descriptor of its own.
        """
        deadline = REAL_TIMERS.now() + timeout
        while timeout > 0:
            await self.ready(sock, timeout)
            # Tried even if the time is up, since a blocked event loop may have used it.
            if (received := read(sock)) is not None:
                return received
            timeout = deadline - REAL_TIMERS.now()
        raise DeadlinePassed

    def was_aborted(self, error: BaseException) -> bool:
        """Whether `error` is the current task being cancelled from outside."""
        return False

    async def call(
        self,
        function: Callable[..., T],
        *args: object,
        timeout: float = 0.0,
        workers: BoundedWorkers | None = None,
    ) -> T:
        """Call something that blocks, without holding up other tasks.

        After a `timeout` an event loop leaves the call to itself, and raises `DeadlinePassed`.
        """
        nap, context = self.nap(), copy_context()
        results: list[T] = []
        errors: list[BaseException] = []

        def work() -> None:
            try:
                results.append(context.run(function, *args))
            except BaseException as error:
                errors.append(error)
            nap.wake()

        (workers or WORKERS).submit(work)
        await (self._sleep(nap, timeout) if timeout else nap.sleep())
        if not results:
            raise errors.pop() if errors else DeadlinePassed
        return results[0]

    async def wait(
        self,
        signals: Sequence[Signal],
        until: Deadline | None = None,
        or_until: Deadline | None = None,
    ) -> None:
        """Sleep until one of the signals is set, or until the first of the deadlines."""
        nap, alarm, other_alarm = self.nap(), None, None
        try:
            alarm = until and until[0].call_at(until[1], nap.wake)
            other_alarm = or_until and or_until[0].call_at(or_until[1], nap.wake)
            for signal in signals:
                signal.sleepers[nap] = None
                if signal.is_set:
                    return
            await nap.sleep()
        finally:
            for signal in signals:
                signal.sleepers.pop(nap, None)
            if until and alarm:
                until[0].cancel(alarm)
            if or_until and other_alarm:
                or_until[0].cancel(other_alarm)

    async def sleep(self, timers: Timers, seconds: float) -> None:
        await self.wait((), (timers, timers.now() + seconds))

    async def _sleep(self, nap: Nap, timeout: float) -> None:
        timer = REAL_TIMERS.call_at(REAL_TIMERS.now() + timeout, nap.wake)
        try:
            await nap.sleep()
        finally:
            REAL_TIMERS.cancel(timer)
