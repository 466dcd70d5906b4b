"""Buckets and pools in memory: the memory store's, and any other's while it is unreachable."""

import time
from collections.abc import Sequence

from longrun.core.token_bucket import FULL, Bucket, Decision, Draw, Rate
from longrun.runtime.base import Runtime
from longrun.runtime.chore import Chore
from longrun.runtime.clock import Clock
from longrun.runtime.forks import ForkSafeLock
from longrun.stores.protocol import Slot

_SWEEP_EVERY = 1.0
_FREED_BETWEEN_PAUSES = 5000
_POOLS = ForkSafeLock()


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
        self._guard = ForkSafeLock()

    def __len__(self) -> int:
        return sum(len(it.recent) + len(it.older) for it in list(self._limits.values()))

    async def take(self, runtime: Runtime, draws: Sequence[Draw]) -> list[Decision]:
        decisions = []
        for limit, subject, rate, cost in draws:
            decisions.append(decision := self.draw(limit, subject, rate, cost))
            if not decision.allowed:
                break
        return decisions

    def draw(self, limit: str, subject: str, rate: Rate, cost: int) -> Decision:
        lock = self._guard.lock
        lock.acquire()  # Half the cost of `with`, on the hottest path that there is.
        try:
            buckets = self._limits.get(limit) or self._limits.setdefault(limit, _Generations())
            if (bucket := buckets.recent.get(subject)) is None:
                bucket = buckets.older.pop(subject, FULL)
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
            with self._guard.lock:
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


class Slots:
    def __init__(self, clock: Clock, lease: float, pools: dict[str, dict[str, float]]) -> None:
        self._now = clock.real.now
        self._lease = lease
        self._pools = pools  # The end of each holder's lease.

    async def hold(self, runtime: Runtime, slot: Slot, size: int) -> bool:
        (pool, holder), now = slot, self._now()
        with _POOLS.lock:
            leases = self._pools.setdefault(pool, {})
            if len(leases) >= size:
                for lapsed in [other for other, until in leases.items() if until <= now]:
                    del leases[lapsed]
            if len(leases) < size or holder in leases:
                leases[holder] = now + self._lease
            return holder in leases

    async def renew(self, runtime: Runtime, slots: Sequence[Slot], lease: float) -> None:
        with _POOLS.lock:
            for pool, holder in slots:
                if holder in self._pools.get(pool, ()):
                    self._pools[pool][holder] = self._now() + lease

    async def release(self, runtime: Runtime, slot: Slot) -> None:
        with _POOLS.lock:
            self._pools.get(slot[0], {}).pop(slot[1], None)
