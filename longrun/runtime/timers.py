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
        self._cancelled = 0

    def call_at(self, deadline: float, callback: Callable[[], object]) -> Timer:
        """Arrange a call from any thread. The callback must not block."""
        timer = [deadline, next(self._arrivals), callback]
        with self._lock:
            heapq.heappush(self._heap, timer)
        self._notice(deadline)
        return timer

    def cancel(self, timer: Timer) -> None:
        timer[2] = None
        self._cancelled += 1
        if self._cancelled > 256 and self._cancelled * 2 > len(self._heap):
            with self._lock:
                self._heap = [timer for timer in self._heap if timer[2] is not None]
                heapq.heapify(self._heap)
                self._cancelled = 0

    def offload(self, task: Callable[[], object]) -> None:
        """Run, on behalf of a callback, something that may block."""
        task()

    def next_deadline(self) -> float:
        with self._lock:
            while self._heap and self._heap[0][2] is None:
                heapq.heappop(self._heap)
            return self._heap[0][0] if self._heap else math.inf

    def fire_due(self) -> None:
        while True:
            with self._lock:
                if not self._heap or self._heap[0][0] > self.now():
                    return
                callback = heapq.heappop(self._heap)[2]
            if callback is not None:
                try:
                    callback()
                except Exception:
                    logger.exception("A timer of longrun failed")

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
        self._asleep_until = math.inf

    def offload(self, task: Callable[[], object]) -> None:
        WORKERS.submit(task)

    def retire_if_idle(self) -> None:
        if self._bell is not None:
            self._notice(-math.inf)

    def _notice(self, deadline: float) -> None:
        if deadline >= self._asleep_until:
            return
        with self._lock:
            self._asleep_until = deadline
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
            self._bell, self._asleep_until = None, math.inf
            raise

    def _serve(self, bell: threading.Lock) -> None:
        while True:
            self.fire_due()
            self.next_deadline()  # Drops the cancelled timers that are first in line.
            with self._lock:
                if not self._heap:
                    self._bell, self._asleep_until = None, math.inf
                    return
                deadline = self._asleep_until = self._heap[0][0]
            bell.acquire(timeout=min(max(0.0, deadline - self.now()), 3600.0))


REAL_TIMERS = RealTimers()
