"""The steps for buckets and pools."""

import os
import struct
from collections.abc import Sequence

from longrun.core.caller import digest
from longrun.core.token_bucket import Decision, Draw
from longrun.runtime.base import Runtime
from longrun.stores.protocol import Slot
from longrun.stores.redis.servers import Call, Servers

_pack_draw = struct.Struct("<ddddd8s").pack
_unpack_bucket = struct.Struct("<8xddd8x").unpack
_POOL_GRACE = 60  # How long after its last lease a pool can still be renewed.


class RedisLimits:
    def __init__(self, servers: Servers, lease: float) -> None:
        self._servers = servers
        self._buckets = f"{servers.root}bucket:"
        self._lease = lease

    async def take(self, runtime: Runtime, draws: Sequence[Draw]) -> list[Decision]:
        decisions: list[Decision] = []
        if self._servers.is_cluster and len(draws) > 1:  # Its buckets lie in different slots.
            for draw in draws:
                if all(decisions):
                    decisions += await self.take(runtime, [draw])
            return decisions
        keys, shapes = [], []
        for limit, subject, it, cost in draws:
            keys.append(self._buckets + digest(f"{limit}\n{subject}"))
            nonce = os.urandom(8)
            shapes.append(_pack_draw(cost, it.capacity, it.per_second, it.period, it.window, nonce))
        for at, bucket in enumerate(
            await self._servers.run(runtime, "take", (keys, None), *shapes)
        ):
            (since, spent_before, now), (_, _, rate, cost) = _unpack_bucket(bucket), draws[at]
            decisions.append(rate.take(1j * since + spent_before, cost, now)[0])
        return decisions

    async def hold(self, runtime: Runtime, slot: Slot, size: int) -> bool:
        call = self._call("hold", slot, self._lease, size)
        return bool(await self._servers.run(runtime, "leases", call))

    async def renew(self, runtime: Runtime, slots: Sequence[Slot], lease: float) -> None:
        calls = [self._call("renew", slot, lease) for slot in slots]
        await self._servers.run_all(runtime, "leases", calls)

    async def release(self, runtime: Runtime, slot: Slot) -> None:
        await self._servers.run(runtime, "leases", self._call("release", slot))

    def _call(self, action: str, slot: Slot, lease: float = 0, size: int = 0) -> Call:
        pool = f"{self._servers.root}pool:{digest(slot[0])}"
        return [pool], (action, slot[1], lease, _POOL_GRACE, size)
