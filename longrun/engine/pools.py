"""This process's slots in the pools that all accounts share."""

import os
import threading
from collections import Counter
from collections.abc import Sequence
from functools import partial

from longrun.core.errors import PoolBusy, StoreUnavailable
from longrun.core.policy import Capacity
from longrun.engine.events import Hook, Refused
from longrun.engine.outages import Backlog, OutageLog
from longrun.runtime.base import Runtime
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.stores.protocol import Slot, SlotSteps


class Pools:
    def __init__(
        self, store: SlotSteps, backlog: Backlog, outages: OutageLog, emit: Hook | None
    ) -> None:
        self._store = store
        self._backlog = backlog
        self._outages = outages
        self._emit = emit
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._slots: dict[Slot, bool] = {}  # Whether the store knows of each.
        self._counts: Counter[str] = Counter()

    def held(self) -> list[Slot]:
        return list(self._slots)

    async def hold(
        self, runtime: Runtime, pools: Sequence[Capacity], holder: str = ""
    ) -> list[Slot]:
        """Take a slot in every pool, or raise `PoolBusy` and hold none."""
        holder = holder or os.urandom(12).hex()
        slots = [(pool.name, holder) for pool in pools]
        try:
            for pool, slot in zip(pools, slots, strict=True):
                if not await self._hold_one(runtime, slot, pool.slots):
                    raise self._refusal(pool)
        except BaseException:
            await self.release(runtime, slots)
            raise
        return slots

    async def release(self, runtime: Runtime, slots: Sequence[Slot]) -> None:
        with self._lock:
            held = [slot for slot in slots if slot in self._slots]
            in_store = [slot for slot in held if self._slots.pop(slot)]
            self._counts.subtract(pool for pool, _ in held)
        if in_store:
            await self._backlog.insist(runtime, partial(self._release_in_store, in_store))

    async def _hold_one(self, runtime: Runtime, slot: Slot, size: int) -> bool:
        in_store = None
        try:
            in_store = await self._store.hold(runtime, slot, size)
        except BaseException as error:
            if getattr(error, "may_have_landed", True):
                self._backlog.add(partial(self._release_in_store, [slot]))
            if not isinstance(error, StoreUnavailable):
                raise
            self._outages.note(error)
        with self._lock:
            # Without the store, each process counts for itself.
            granted = self._counts[slot[0]] < size if in_store is None else in_store
            if granted:
                self._counts[slot[0]] += 1
                self._slots[slot] = bool(in_store)
        return granted

    async def _release_in_store(self, slots: Sequence[Slot], runtime: Runtime) -> None:
        for slot in slots:
            await self._store.release(runtime, slot)

    def _refusal(self, pool: Capacity) -> PoolBusy:
        if self._emit is not None:
            self._emit(Refused("pool", pool.name))
        message = (
            f"All {pool.slots} slots for this work are taken. Nothing was started: "
            f"send the request again in {pool.retry_after} s."
        )
        return PoolBusy(message, pool.retry_after, pool.error)
