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
            for slot in held:
                del self._leases.slots[slot]
                self._held_here[slot[0]] -= 1
        if held:
            await self._backlog.insist(runtime, partial(self._release_in_store, held))

    async def _hold_one(self, runtime: Runtime, pool: Capacity, holder: str) -> bool:
        slot = (pool.name, holder)
        granted = None
        try:
            granted = await self._session.hold_slot(runtime, pool.name, holder, pool.slots)
        except StoreUnavailable as error:
            self._backlog.report(error)
        except BaseException:  # Cancelled, and the step may have landed.
            self._backlog.add(partial(self._release_in_store, [slot]))
            raise
        with self._lock:
            if granted is None:  # Without the store, each process counts for itself.
                granted = self._held_here[pool.name] < pool.slots
            if granted:
                self._held_here[pool.name] += 1
                self._leases.slots[slot] = None
        if granted:
            self._leases.renewer.schedule()
        return granted

    async def _release_in_store(self, slots: Sequence[Slot], runtime: Runtime) -> None:
        for pool, holder in slots:
            await self._session.release_slot(runtime, pool, holder)
