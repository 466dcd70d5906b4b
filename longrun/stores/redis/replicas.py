"""Waits until a primary's replicas have what a step wrote or saw."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from hiredis import ReplyError

from longrun.core.errors import StoreUnavailable
from longrun.runtime.base import Runtime
from longrun.runtime.timers import real_monotonic
from longrun.stores.lanes import Lanes
from longrun.stores.redis.connection import Connection, pack_command
from longrun.stores.redis.endpoint import Address
from longrun.stores.redis.refusals import describe, explain
from longrun.stores.redis.scripts import read_lua
from longrun.stores.redis.witnesses import Witnesses

LOOK = pack_command(("INFO", "replication"))

_FIRST_SYNC_TAKES = 0.1  # At the least, so a server with no replica need not be asked more often.
_WAIT_MS = 100  # Then the list is read again: the replica that lags may have left it.
_VOUCHED_FOR = 2.0
_FACT = re.compile(rb"(role|master_replid|master_repl_offset|repl_backlog_active):(\w+)")
_REPLICA = re.compile(rb"slave\d+:(ip=.*?,port=\d+),state=online,offset=(\d+)")
_mark_script = cache(partial(read_lua, "mark"))

Wish = tuple[str, int]  # A key that the server may write, and how many replicas to wait for.


class Unconfirmed(StoreUnavailable):
    """The primary took the step, but a failover might undo it."""


class Listing(NamedTuple):
    history: bytes  # Offsets compare only within one. A restart or a promotion begins another.
    offset: int
    confirmed: dict[bytes, int]  # The offset of each replica, apart from those in a full sync.


class Replicas:
    """WAIT has a connection of its own, so that a replica that lags holds up no renewal."""

    def __init__(
        self, connect: Callable[[Address], Connection], patience: float, witnesses: Witnesses | None
    ) -> None:
        self._connect = connect
        self._patience = patience
        self._witnesses = witnesses
        self._lanes: dict[Address, Lanes[Wish]] = {}
        self._alone_until: dict[Address, float] = {}
        self._listed: dict[Address, bool] = {}
        self._vouched: dict[Address, tuple[object, float]] = {}  # In which company, and until when.

    @property
    def were_seen(self) -> bool:
        """Whether any server listed a replica when it last spoke."""
        return any(list(self._listed.values()))

    def has_none(self, address: Address) -> bool:
        return real_monotonic() < self._alone_until.get(address, 0.0)

    async def note(self, runtime: Runtime, address: Address, info: object) -> Listing:
        """Read the reply to `LOOK`, and raise unless it came from the rightful primary."""
        now, text = real_monotonic(), info if isinstance(info, bytes) else b""  # INFO is optional.
        facts = dict(_FACT.findall(text))
        if facts.get(b"role") == b"slave":
            raise StoreUnavailable(f"{describe(address)} is a replica, and not the primary")
        confirmed = {name: int(offset) for name, offset in _REPLICA.findall(text)}
        history, offset = facts.get(b"master_replid", b""), facts.get(b"master_repl_offset", 0)
        self._listed[address] = bool(confirmed)
        if self._witnesses is not None:
            # A replica also leaves the list when it is promoted, and its old primary is not told.
            company = (history, sorted(confirmed))
            before, until = self._vouched.get(address, (None, 0.0))
            if company != before or now >= until:
                try:
                    await self._witnesses.vouch(runtime, address, must_answer=company != before)
                except StoreUnavailable as error:
                    self._vouched.pop(address, None)
                    self._listed[address] = True
                    error.may_have_landed = True
                    raise
                self._vouched[address] = (company, now + _VOUCHED_FOR)
        if facts.get(b"repl_backlog_active") != b"1":  # With a backlog, one can be back at once.
            self._alone_until[address] = now + _FIRST_SYNC_TAKES
        return Listing(history, int(offset), confirmed)

    async def confirm(self, runtime: Runtime, address: Address, seen: Listing, mark: str) -> None:
        """Return once every replica that is still listed has come as far as the primary had."""
        latest, deadline = seen, real_monotonic() + self._patience
        while min(latest.confirmed.values(), default=seen.offset) < seen.offset:
            if real_monotonic() >= deadline:
                raise Unconfirmed(
                    f"a replica of {describe(address)} did not confirm a write in "
                    f"{self._patience:g} s: mend or remove the one that lags"
                )
            lanes = self._lanes.get(address) or self._lanes.setdefault(
                address, Lanes(lambda: _Wait(self._connect(address), address), self._patience)
            )
            try:
                info = await lanes.send(runtime, (mark, len(latest.confirmed)))
            except StoreUnavailable as error:
                error.may_have_landed = True  # Whatever became of the WAIT, the step did.
                raise
            latest = await self.note(runtime, address, info)
            if latest.history != seen.history:
                raise Unconfirmed(f"{describe(address)} was restarted or replaced during a step")

    def close(self) -> None:
        for lanes in list(self._lanes.values()):
            lanes.close()
        if self._witnesses is not None:
            self._witnesses.close()


class _Wait:
    """One WAIT for all the steps that are ready for it."""

    def __init__(self, connection: Connection, address: Address) -> None:
        self._connection = connection
        self._server = describe(address)

    async def exchange(self, runtime: Runtime, steps: Sequence[Wish]) -> list[Any]:
        mark, count = steps[-1]
        wait = [("EVAL", _mark_script(), 1, mark), ("WAIT", count, _WAIT_MS)]
        [replies] = await self._connection.exchange(runtime, [[*map(pack_command, wait), LOOK]])
        for reply in replies:
            if isinstance(reply, ReplyError):
                raise explain(self._server, reply)
        return [replies[-1]] * len(steps)

    def close(self) -> None:
        self._connection.close()
