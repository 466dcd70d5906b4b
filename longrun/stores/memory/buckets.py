"""Token buckets in memory: the memory store's, and any other store's while it is unreachable."""

import threading
import time

from longrun.core.token_bucket import FULL, Bucket, Decision, Rate
from longrun.runtime.chore import Chore
from longrun.runtime.clock import Clock
from longrun.runtime.forks import reset_now_and_after_forks

_SWEEP_EVERY = 1.0
_FREED_BETWEEN_PAUSES = 5000


class _Generations:
    """One limit's buckets. A full bucket is the same as none, so whole generations can go.

    A bucket moves to `recent` when used, so those left in `older` need no look at each.
    """

    __slots__ = ("older", "older_full_at", "recent", "recent_full_at")

    def __init__(self) -> None:
        self.recent: dict[str, Bucket] = {}
        self.older: dict[str, Bucket] = {}
        self.recent_full_at = self.older_full_at = 0.0

    def retire_full(self, now: float) -> list[dict[str, Bucket]]:
        retired = []
        while now >= self.older_full_at and (self.older or self.recent):
            retired.append(self.older)
            self.older, self.older_full_at = self.recent, self.recent_full_at
            self.recent, self.recent_full_at = {}, 0.0
        return retired


class Buckets:
    def __init__(self, clock: Clock) -> None:
        self._now = clock.now
        self._limits: dict[str, _Generations] = {}
        self._sweeper = Chore(clock.waits, _SWEEP_EVERY, self._sweep)
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return sum(len(it.recent) + len(it.older) for it in list(self._limits.values()))

    def take(self, limit: str, subject: str, rate: Rate, cost: int) -> Decision:
        lock = self._lock
        lock.acquire()  # Half the cost of `with`, on the hottest path that there is.
        try:
            buckets = self._limits.get(limit) or self._limits.setdefault(limit, _Generations())
            bucket = buckets.recent.get(subject) or buckets.older.pop(subject, FULL)
            decision, buckets.recent[subject] = rate.take(bucket, cost, self._now())
            if decision.reset_at > buckets.recent_full_at:
                buckets.recent_full_at = decision.reset_at
        finally:
            lock.release()
        if not self._sweeper.scheduled:
            self._sweeper.schedule()
        return decision

    def _sweep(self) -> bool:
        for limit, buckets in list(self._limits.items()):
            with self._lock:
                retired = buckets.retire_full(self._now())
                if not buckets.older and not buckets.recent:
                    del self._limits[limit]
            for generation in retired:
                _free_slowly(generation)
        return bool(self._limits)


def _free_slowly(generation: dict[str, Bucket]) -> None:
    """A million at once would keep the GIL from the event loop for 20 ms."""
    while generation:
        generation.popitem()
        if generation and not len(generation) % _FREED_BETWEEN_PAUSES:
            time.sleep(0.0002)
