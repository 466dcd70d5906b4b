"""Slots in the pools that all accounts share."""

import os
import threading
from collections import Counter
from collections.abc import Sequence
from functools import partial

from longrun.core.errors import PoolBusy, StoreUnavailable
from longrun.core.policy import Capacity
from longrun.engine.backlog import Backlog
from longrun.engine.events import Hook, Refused
from longrun.engine.leases import Leases
from longrun.engine.run import Slot
from longrun.runtime.base import Runtime
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.stores.protocol import Session


class Pools:
    def __init__(
        self, session: Session, leases: Leases, backlog: Backlog, emit: Hook | None
    ) -> None:
        self._session = session
        self._leases = leases
        self._backlog = backlog
        self._emit = emit
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._held_here: Counter[str] = Counter()

    async def hold(self, runtime: Runtime, pools: Sequence[Capacity]) -> list[Slot]:
        """Take a slot in every pool, or raise `PoolBusy` and hold none."""
        holder = os.urandom(12).hex()
        held: list[Slot] = []
        try:
            for pool in pools:
                if not await self._hold_one(runtime, pool, holder):
                    if self._emit is not None:
                        self._emit(Refused("pool", pool.name))
                    raise PoolBusy(
                        f"All {pool.slots} slots for this work are taken. Nothing was started: "
                        f"send the request again in {pool.retry_after} s.",
                        pool.retry_after,
                        pool.error,
                    )
                held.append((pool.name, holder))
        except BaseException:
            await self.release(runtime, held)
            raise
        return held

    async def release(self, runtime: Runtime, slots: Sequence[Slot]) -> None:
        with self._lock:
            held = [slot for slot in slots if slot in self._leases.slots]
            in_store = [slot for slot in held if self._leases.slots.pop(slot)]
            self._held_here.subtract(pool for pool, _ in held)
        if in_store:
            await self._backlog.insist(runtime, partial(self._release_in_store, in_store))

    async def _hold_one(self, runtime: Runtime, pool: Capacity, holder: str) -> bool:
        slot = (pool.name, holder)
        in_store = None
        try:
            in_store = await self._session.hold_slot(runtime, pool.name, holder, pool.slots)
        except BaseException as error:
            if getattr(error, "may_have_landed", True):
                self._backlog.add(partial(self._release_in_store, [slot]))
            if not isinstance(error, StoreUnavailable):
                raise
            self._backlog.report(error)
        with self._lock:
            # Without the store, each process counts for itself.
            granted = self._held_here[pool.name] < pool.slots if in_store is None else in_store
            if granted:
                self._held_here[pool.name] += 1
                self._leases.slots[slot] = bool(in_store)
        if granted:
            self._leases.keep_alive()
        return granted

    async def _release_in_store(self, slots: Sequence[Slot], runtime: Runtime) -> None:
        for pool, holder in slots:
            await self._session.release_slot(runtime, pool, holder)
