"""Processes on virtual time. One thread runs them all, always in the same order."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Generator
from contextvars import Context, copy_context
from functools import partial
from typing import TypeVar

from longrun.runtime.base import Coro, Runtime, Task
from longrun.runtime.clock import Clock
from longrun.runtime.threads import THREADS, UNSTOPPABLE, BlockingRuntime, run_blocking
from longrun.runtime.timers import Timer, Timers

T = TypeVar("T")

_NEAR = 600.0


class World:
    """Time that jumps from one timer to the next.

    Args:
        epoch: The date at which it begins, in epoch seconds.

    Attributes:
        now: The seconds since it began.
        epoch: Changing it steps the wall clock, as a time server may.
        outside: The process of clients and stores, which no fault touches.
        blocking: The runtime for a store's steps. They take real time, and no virtual time.
    """

    blocking: Runtime = THREADS

    def __init__(self, epoch: float) -> None:
        self.now = 0.0
        self.epoch = epoch
        self.order = itertools.count()
        # Two heaps, so that the many short waits do not sift past all who sleep for hours.
        self.timers: list[Timer] = []
        self.later: list[Timer] = []
        self.horizon = 0.0
        self.woken: deque[Nap] = deque()
        self._failure: BaseException | None = None
        self.outside = Process(self)

    def wall(self) -> float:
        return self.epoch + self.now

    def run(self, until: float) -> None:
        """Do all that falls due up to the time `until`. Raises what a task raises."""
        timers, woken = self.timers, self.woken
        while self._failure is None:
            if woken:
                nap = woken.popleft()
                nap.process.advance(*nap.task)
            elif timers and timers[0][0] <= until:
                deadline, _, callback, process = heapq.heappop(timers)
                if callback is not None:
                    if deadline > self.now:
                        self.now = deadline
                    if process.held is None:
                        callback()
                    else:
                        process.held.append(callback)
            elif self.later and self.later[0][0] <= until:
                self.horizon = self.later[0][0] + _NEAR
                while self.later and self.later[0][0] < self.horizon:
                    heapq.heappush(timers, heapq.heappop(self.later))
            else:
                self.now = until
                return
        raise self._failure

    def fail(self, error: BaseException) -> None:
        """Have `run` raise `error` after this step, out of reach of any `except` on the way."""
        self._failure = self._failure or error

    def finish(self, flow: Coro[T]) -> T:
        """Run a flow that was given the `blocking` runtime."""
        return run_blocking(flow)


class Nap:
    __slots__ = ("_is_asleep", "_is_woken", "_number", "process", "task")
    task: tuple[Coro[None], Context]

    def __init__(self, process: "Process") -> None:
        self.process = process
        self._number = next(process.world.order)
        self._is_asleep = self._is_woken = False

    def __hash__(self) -> int:
        return self._number  # A signal wakes a set of naps, and addresses differ between runs.

    def __await__(self) -> Generator["Nap", None, None]:
        if not self._is_woken:
            self._is_asleep = True
            yield self

    def sleep(self) -> "Nap":
        return self

    def wake(self) -> None:
        self._is_woken = True
        if self._is_asleep:
            self._is_asleep = False
            self.process.world.woken.append(self)


class _ProcessTimers(Timers):
    """One process's entries among the world's timers."""

    def __init__(self, process: "Process") -> None:
        world = self._world = process.world
        self._process = process
        super().__init__(lambda: world.now)

    def call_at(self, deadline: float, callback: Callable[[], object]) -> Timer:
        world = self._world
        timer = [deadline, next(world.order), callback, self._process]
        heapq.heappush(world.timers if deadline < world.horizon else world.later, timer)
        return timer

    def cancel(self, timer: Timer) -> None:
        timer[2] = None


class Process(BlockingRuntime):
    """Tasks and timers that pause and die together. To the engine, each task is a thread."""

    suspends = False

    def __init__(self, world: World) -> None:
        self.world = world
        self.timers = _ProcessTimers(self)
        self.clock = Clock(world.wall, self.timers, self.timers)
        self.tasks: dict[Coro[None], Context] = {}
        self.held: list[Callable[[], object]] | None = None  # What fell due during a pause.
        self.resumed_at = -math.inf

    def pause(self) -> None:
        if self.held is None:
            self.held = []

    def resume(self) -> None:
        held, self.held, self.resumed_at = self.held or [], None, self.world.now
        for callback in held:
            self.timers.call_at(self.world.now, callback)

    def kill(self) -> None:
        self.pause()
        while self.tasks:
            flow, context = self.tasks.popitem()
            context.run(flow.close)

    def advance(self, flow: Coro[None], context: Context) -> None:
        """Run a task until it next sleeps."""
        if self.held is not None:
            self.held.append(partial(self.advance, flow, context))
            return
        try:
            context.run(flow.send, None).task = flow, context
        except StopIteration:
            del self.tasks[flow]

    def after(self, seconds: float) -> Nap:
        """Something to await for that long."""
        nap = Nap(self)
        self.timers.call_at(self.world.now + seconds, nap.wake)
        return nap

    def nap(self) -> Nap:
        return Nap(self)

    def spawn(self, flow: Coro[None], context: Context | None = None, linger: float = 0.0) -> Task:
        context = self.tasks[flow] = copy_context() if context is None else context
        self.advance(flow, context)
        return UNSTOPPABLE

    def soon(self, callback: Callable[[], object]) -> None:
        self.timers.call_at(self.world.now, callback)

    def let_others_run(self) -> Nap:
        return self.after(0.0)
