"""A process's four connections to one database, and one session's way onto them."""

import time
from bisect import bisect
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any
from weakref import WeakSet, WeakValueDictionary

from msgspec import json

from longrun.core.errors import StoreUnavailable
from longrun.runtime.base import Runtime
from longrun.runtime.chore import Chore
from longrun.runtime.clock import SYSTEM_CLOCK
from longrun.runtime.forks import ForkSafeLock
from longrun.runtime.threads import THREADS, run_blocking
from longrun.stores.lanes import Lanes
from longrun.stores.postgres.connection import Connection
from longrun.stores.postgres.line import Line
from longrun.stores.postgres.listener import Listener
from longrun.stores.postgres.wire import Reply, Step, account_lock, escape, pack, unpack
from longrun.stores.protocol import LIMIT_PATIENCE, Terms

_TRIP_BYTES = 16 << 20
_SHAREABLE = ("read", "read_blob", "clear_doubt")
_SWEEP_EVERY = 5.0
_SWEEP_BATCH = 100
_SWEEP_PAUSE = 0.002

_swept = json.Decoder(tuple[list[tuple[str, str]], bool, bool]).decode
_databases: WeakValueDictionary[object, "Database"] = WeakValueDictionary()
_GUARD = ForkSafeLock()


class Database:
    """Only `jobs` ever waits for the disk, or for an account's lock."""

    def __init__(self, parameters: dict[str, str], may_create: bool) -> None:
        connect = partial(Connection, parameters, may_create)
        self.users: WeakSet[Link] = WeakSet()
        self.jobs = Line(connect, self.users)
        self.limits = Line(connect, self.users)
        self.upkeep = Line(connect, self.users)
        self.listener = Listener(connect)

    def leave(self, user: "Link") -> None:
        self.users.discard(user)
        if not self.users:
            self.listener.close()
            for line in (self.jobs, self.limits, self.upkeep):
                line.close_if_unused()


def database_at(parameters: dict[str, str], may_create: bool) -> Database:
    key = (frozenset(parameters.items()), may_create)
    with _GUARD.lock:
        return _databases.setdefault(key, Database(parameters, may_create))


class _Transport:
    def __init__(self, line: Line, terms: Terms, patience: float) -> None:
        self._line = line
        self._patience = patience
        self._namespace = escape(terms.namespace).encode()
        clock = terms.clock
        self._now = None if clock.now is SYSTEM_CLOCK.now else clock.now
        self._lease_now = None if clock.real is SYSTEM_CLOCK.real else clock.real.now

    async def exchange(self, runtime: Runtime, steps: Sequence[Step]) -> list[Any]:
        if len(steps) == 1:
            return await self._travel(runtime, steps)
        keys = [
            (step.name, step.arguments) if step.name in _SHAREABLE else number
            for number, step in enumerate(steps)
        ]
        distinct = dict(zip(keys, steps, strict=True))
        left = list(distinct.values())
        replies: list[Reply] = []
        try:
            while len(replies) < len(distinct):
                replies += await self._travel(runtime, _one_load(left[len(replies) :]))
        except StoreUnavailable as error:
            if error.may_have_landed or not replies:
                raise
            raise StoreUnavailable(*error.args) from None  # The first steps have.
        by_key = dict(zip(distinct, replies, strict=True))
        return [by_key[key] for key in keys]

    async def _travel(self, runtime: Runtime, steps: Sequence[Step]) -> list[Reply]:
        """The server leaves the last steps untaken once its reply is large."""
        now = self._now() if self._now else None
        lease_now = self._lease_now() if self._lease_now else None
        arguments = pack(self._namespace, now, lease_now, steps)
        return unpack(await self._line.travel(runtime, arguments, self._patience))

    def close(self) -> None:
        """The line is the whole process's."""


def _one_load(steps: list[Step]) -> list[Step]:
    sizes = list(accumulate(len(step.data) for step in steps))
    return steps[: max(1, bisect(sizes, _TRIP_BYTES))]


def _lanes(line: Line, terms: Terms, patience: float) -> Lanes[Step]:
    transport = _Transport(line, terms, patience)
    return Lanes(lambda: transport, patience)


class Link:
    """What the parts of one session share. It sweeps their namespace while that has rows."""

    def __init__(self, database: Database, terms: Terms) -> None:
        self.database = database
        self.jobs = _lanes(database.jobs, terms, terms.patience)
        self.limits = _lanes(database.limits, terms, min(terms.patience, LIMIT_PATIENCE))
        self.upkeep = _lanes(database.upkeep, terms, terms.patience)
        self.sweeper = Chore(terms.clock.waits, _SWEEP_EVERY, self._sweep)
        self._is_open = False

    async def send(self, runtime: Runtime, lanes: Lanes[Step], step: Step) -> Reply:
        if not self._is_open:
            self.open()
        reply: Reply = await lanes.send(runtime, step)
        return reply

    def open(self) -> None:
        self._is_open = True
        self.database.users.add(self)

    def close(self) -> None:
        self._is_open = False
        self.sweeper.cancel()
        self.database.leave(self)

    def _sweep(self) -> bool:
        while self._is_open:
            try:
                more_are_due, any_is_left = run_blocking(self._sweep_a_batch())
            except StoreUnavailable:  # The steps that matter report an outage.
                return True
            if not more_are_due:
                return any_is_left
            time.sleep(_SWEEP_PAUSE)
        return False

    async def _sweep_a_batch(self) -> tuple[bool, bool]:
        reply = await self.upkeep.send(THREADS, Step("sweep", (_SWEEP_BATCH,)))
        due, more_are_due, any_is_left = _swept(reply.value)
        if due:
            locks = [account_lock(account) for account, _ in due]
            await self.jobs.send(THREADS, Step("sweep_jobs", (due,), locks))
        return more_are_due, any_is_left
