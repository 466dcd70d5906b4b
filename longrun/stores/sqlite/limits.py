"""The steps for buckets and pools. What must be atomic is in `sql/limits_steps.sql`."""

import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from longrun.core.caller import digest
from longrun.core.errors import StoreUnavailable
from longrun.core.token_bucket import Decision, Draw
from longrun.runtime.base import Runtime
from longrun.runtime.chore import Chore
from longrun.runtime.threads import THREADS, run_blocking
from longrun.stores.lanes import StoreTimedOut
from longrun.stores.protocol import LIMIT_PATIENCE, Slot, Terms
from longrun.stores.sqlite.connection import ROWS_PER_INSERT, Connection, Locked, Row


class _Form(Struct, frozen=True, eq=False):
    """One of the tables in `sql/limits_steps.sql`."""

    table: str
    asks: str
    answers: str


_DRAWS = _Form(
    "draws",
    "follows, name, cost, size, capacity, per_second, period, is_window",
    "spent, since, now",
)
_LEASES = _Form("leases", "pool, holder, lease, size", "is_held")
_SWEEPS = _Form("sweeps", "after_name", "last_name")
_Step = tuple[_Form, Sequence[Row]]


@cache
def _fill_in(form: _Form, rows: int) -> str:
    values = ",".join([f"(?, ?, ?{', ?' * form.asks.count(',')})"] * rows)
    return f"REPLACE INTO {form.table} (number, now, {form.asks}) VALUES {values}"


@cache
def _read_back(form: _Form) -> str:
    return f"SELECT {form.answers} FROM {form.table} WHERE number < ? ORDER BY number"


def _numbered(rows: Sequence[Row], number: int, clock: Callable[[], float]) -> list[object]:
    values: list[object] = []
    now = clock()
    for row in rows:
        values += number, now
        values += row
        number += 1
    return values


class _File(Connection[_Step]):
    """No commit waits for the disk, so a batch need not share one, and no write needs a queue."""

    def _is_brief(self, step: _Step) -> bool:
        return len(step[1]) <= ROWS_PER_INSERT

    def _run(self, steps: Sequence[_Step]) -> list[Any]:
        if len(steps) == 1 and self._is_brief(steps[0]):
            return [self._submit(*steps[0])]
        asked: dict[_Form, list[Row]] = {}
        for form, rows in steps:
            asked.setdefault(form, []).extend(rows)
        try:
            answers = {form: iter(self._submit(form, rows)) for form, rows in asked.items()}
        except Locked as error:  # An earlier statement may have landed.
            raise StoreTimedOut(*error.args) from None
        return [[next(answers[form]) for _ in rows] for form, rows in steps]

    def _submit(self, form: _Form, rows: Sequence[Row]) -> list[Row]:
        clock = self._clock.real.now if form is _LEASES else self._clock.now
        for start in range(0, len(rows), ROWS_PER_INSERT):
            some = rows[start : start + ROWS_PER_INSERT]
            self._commit(_fill_in(form, len(some)), partial(_numbered, some, start, clock))
        return self.query(_read_back(form), (len(rows),))


class SQLiteLimits:
    def __init__(self, path: Path, terms: Terms) -> None:
        self.db = _File(path, "limits", terms.clock, LIMIT_PATIENCE)
        self._send = self.db.lanes.send
        self.sweeper = Chore(terms.clock.waits, 30.0, self._sweep)
        self._prefix, self._lease = f"{terms.namespace}\n", terms.lease

    async def take(self, runtime: Runtime, draws: Sequence[Draw]) -> list[Decision]:
        if not self.sweeper.scheduled:
            self.sweeper.schedule()
        rows: list[Row] = []
        for limit, subject, it, cost in draws:
            name, window = digest(f"{self._prefix}{limit}\n{subject}"), int(it.window)
            rows.append(
                (len(rows), name, cost, it.size, it.capacity, it.per_second, it.period, window)
            )
        decisions: list[Decision] = []
        for spent, since, now in await self._send(runtime, (_DRAWS, rows)):
            if spent is not None:  # Or an earlier draw was refused.
                _, _, rate, cost = draws[len(decisions)]
                decisions.append(rate.take(1j * since + spent, cost, now)[0])
        return decisions

    async def hold(self, runtime: Runtime, slot: Slot, size: int) -> bool:
        [(is_held,)] = await self._send(runtime, self._leasing([slot], self._lease, size))
        return bool(is_held)

    async def renew(self, runtime: Runtime, slots: Sequence[Slot], lease: float) -> None:
        await self._send(runtime, self._leasing(slots, lease))

    async def release(self, runtime: Runtime, slot: Slot) -> None:
        await self.renew(runtime, [slot], 0)

    def _leasing(self, slots: Sequence[Slot], lease: float, size: int = 0) -> _Step:
        return _LEASES, [(self._prefix + pool, holder, lease, size) for pool, holder in slots]

    def _sweep(self) -> bool:
        after = ""
        try:
            while last := run_blocking(self._send(THREADS, (_SWEEPS, [(after,)])))[0][0]:
                after = last
                time.sleep(0.003)  # Longer than a waiting writer sleeps.
        except StoreUnavailable:  # Requests report that, and the next sweep catches up.
            return True
        return bool(after)
