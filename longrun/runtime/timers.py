"""Deadlines in order. They are longrun's own because freezegun stops an event loop's."""

import heapq
import itertools
import logging
import math
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.workers import WORKERS

logger = logging.getLogger("longrun")

# [deadline, order of arrival, callback or None once cancelled]
Timer = list[Any]

# The same in every process of a host, and out of freezegun's reach.
real_monotonic: Callable[[], float] = (
    partial(time.clock_gettime, time.CLOCK_MONOTONIC)
    if hasattr(time, "clock_gettime")
    else partial(time.monotonic)
)


class Timers:
    """Callbacks that wait for a reading of `now`. Whoever moves that time calls `fire_due`."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.now = now
        self._arrivals = itertools.count()
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._heap: list[Timer] = []
        # Most timers are cancelled within microseconds, and so never have to be sorted in.
        self._unsorted: dict[int, Timer] = {}
        self._size_to_tidy = 256
        self._due_at = math.inf  # A timer that is not earlier than this needs no `_notice`.

    def call_at(self, deadline: float, callback: Callable[[], object]) -> Timer:
        """Arrange a call from any thread. The callback must not block."""
        number = next(self._arrivals)
        timer = self._unsorted[number] = [deadline, number, callback]
        if deadline < self._due_at:
            self._notice(deadline)
        return timer

    def cancel(self, timer: Timer) -> None:
        timer[2] = None
        self._unsorted.pop(timer[1], None)

    def offload(self, task: Callable[[], object]) -> None:
        """Run, on behalf of a callback, something that may block."""
        task()

    def fire_due(self) -> None:
        while True:
            with self._lock:
                if self._sort_in() > self.now():
                    return
                callback = heapq.heappop(self._heap)[2]
            if callback is not None:
                try:
                    callback()
                except Exception:
                    logger.exception("A timer of longrun failed")

    def _sort_in(self) -> float:
        """Bring the heap up to date, under the lock, and return its first deadline."""
        heap = self._heap
        for number in list(self._unsorted):
            if timer := self._unsorted.pop(number, None):
                heapq.heappush(heap, timer)
        if len(heap) > self._size_to_tidy:
            heap[:] = sorted(timer for timer in heap if timer[2] is not None)
            self._size_to_tidy = 256 + 2 * len(heap)
        while heap and heap[0][2] is None:
            heapq.heappop(heap)
        return heap[0][0] if heap else math.inf

    def _notice(self, deadline: float) -> None:
        if deadline <= self.now():  # Time may have jumped since the caller read it.
            self.fire_due()


class RealTimers(Timers):
    """Timers on real time, fired by one thread that lives while any is pending."""

    def __init__(self) -> None:
        super().__init__(real_monotonic)

    def reset(self) -> None:
        super().reset()
        self._bell: threading.Lock | None = None

    def offload(self, task: Callable[[], object]) -> None:
        WORKERS.submit(task)

    def retire_if_idle(self) -> None:
        if self._bell is not None:
            self._notice(-math.inf)

    def _notice(self, deadline: float) -> None:
        with self._lock:
            self._due_at = min(self._due_at, deadline)
            if self._bell is not None:
                if self._bell.locked():
                    self._bell.release()
                return
            bell = self._bell = threading.Lock()
        try:
            threading.Thread(
                target=self._serve, args=[bell], name="longrun-timers", daemon=True
            ).start()
        except RuntimeError:
            self._bell, self._due_at = None, math.inf
            raise

    def _serve(self, bell: threading.Lock) -> None:
        while True:
            self.fire_due()
            with self._lock:
                # It stays for a timer that was cancelled, since the next will be much like it.
                if self._due_at <= self.now():
                    self._due_at = math.inf
                self._due_at = deadline = min(self._due_at, self._sort_in())
                if deadline == math.inf:
                    self._bell = None
                    return
            bell.acquire(timeout=min(max(0.0, deadline - self.now()), 3600.0))


REAL_TIMERS = RealTimers()
