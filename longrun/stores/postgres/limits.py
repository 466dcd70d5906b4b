"""The steps for buckets and slots. Each calls a function in sql/limits.sql."""

from collections.abc import Sequence

from msgspec.json import Decoder

from longrun.core.token_bucket import TIME_SLACK, Decision, Draw
from longrun.runtime.base import Runtime
from longrun.stores.postgres.database import Link
from longrun.stores.postgres.wire import LARGEST, Step, digest, escape, limit_lock
from longrun.stores.protocol import Slot, Terms

_buckets = Decoder(list[tuple[float, float, float]]).decode
_truth = Decoder(bool).decode


class PostgresLimits:
    """`BucketSteps` and `SlotSteps`."""

    def __init__(self, link: Link, terms: Terms) -> None:
        self._link = link
        self._namespace = terms.namespace
        self._lease = terms.lease

    async def take(self, runtime: Runtime, draws: Sequence[Draw]) -> list[Decision]:
        link, rows, locks = self._link, [], []
        if not link.sweeper.scheduled:
            link.sweeper.schedule()
        for limit, subject, rate, cost in draws:
            ref = digest(self._namespace, limit, subject)
            refill = (0, rate.period - TIME_SLACK) if rate.window else (rate.per_second, None)
            rows.append((ref, cost, rate.size, rate.capacity, *refill, rate.refill_time))
            locks.append(limit_lock(ref))
        reply = await link.send(runtime, link.limits, Step("take", (rows,), locks))
        return [
            rate.take(complex(*bucket[:2]), cost, reply.now)[0]
            for (_, _, rate, cost), bucket in zip(draws, _buckets(reply.value), strict=False)
        ]

    async def hold(self, runtime: Runtime, slot: Slot, size: int) -> bool:
        pool, holder = self._named(slot)
        step = Step("hold", (pool, holder, min(size, LARGEST), self._lease), [limit_lock(pool)])
        return _truth((await self._link.send(runtime, self._link.limits, step)).value)

    async def renew(self, runtime: Runtime, slots: Sequence[Slot], lease: float) -> None:
        rows = [self._named(slot) for slot in slots]
        step = Step("renew_slots", (rows, lease), [limit_lock(pool) for pool, _ in rows])
        await self._link.send(runtime, self._link.limits, step)

    async def release(self, runtime: Runtime, slot: Slot) -> None:
        pool, holder = self._named(slot)
        step = Step("release", (pool, holder), [limit_lock(pool)])
        await self._link.send(runtime, self._link.limits, step)

    def _named(self, slot: Slot) -> tuple[str, str]:
        return digest(self._namespace, slot[0]), escape(slot[1])
