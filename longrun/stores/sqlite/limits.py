"""The steps for buckets and pools. What must be atomic is in `sql/limits_steps.sql`."""

import time
from collections.abc import Sequence
from functools import partial

from longrun.core.caller import digest
from longrun.core.token_bucket import Decision, Draw
from longrun.runtime.base import Runtime
from longrun.runtime.chore import Chore
from longrun.stores.protocol import Slot, Terms
from longrun.stores.sqlite.database import Database, Write, step

# An index on `full_at` would spare the sweep its look at each, but double the cost of every `take`.
_LAST_NAME = "SELECT max(name) FROM (SELECT name FROM buckets WHERE name > ? ORDER BY 1 LIMIT 2000)"


class SQLiteLimits:
    def __init__(self, db: Database, terms: Terms) -> None:
        self.db = db
        self.sweeper = Chore(terms.clock.waits, 30.0, self._sweep)
        self._prefix, self._lease = f"{terms.namespace}\n", terms.lease

    @step
    async def take(self, draws: Sequence[Draw]) -> list[Decision]:
        if not self.sweeper.scheduled:
            self.sweeper.schedule()
        rows = []
        for limit, subject, rate, cost in draws:
            shape = (rate.size, rate.capacity, rate.per_second, rate.period, rate.window)
            rows.append((digest(f"{self._prefix}{limit}\n{subject}"), cost, *shape))
        buckets = await Write("draws", rows)
        return [
            rate.take(complex(spent, since), cost, now)[0]
            for (_, _, rate, cost), (_, spent, since, now) in zip(draws, buckets, strict=False)
        ]

    @step
    async def hold(self, slot: Slot, size: int) -> bool:
        return bool(await self._lease_slots([slot], self._lease, size))

    @step
    async def renew(self, slots: Sequence[Slot], lease: float) -> None:
        await self._lease_slots(slots, lease)

    async def release(self, runtime: Runtime, slot: Slot) -> None:
        await self.renew(runtime, [slot], 0)

    def _lease_slots(self, slots: Sequence[Slot], lease: float, size: int = 0) -> Write:
        return Write("leases", [(self._prefix + pool, by, lease, size) for pool, by in slots])

    def _sweep(self) -> bool:
        after = ""
        while isinstance(last := self.db.transact([partial(self._sweep_some, after)])[0], str):
            after = last
            time.sleep(0.003)  # Longer than a waiting writer sleeps.
        return bool(after or last)  # There were buckets, or there was an error.

    async def _sweep_some(self, after: str) -> object:
        if last := self.db.query(_LAST_NAME, (after,))[0][0]:
            await Write("sweeps", [(after, last)])
        return last
