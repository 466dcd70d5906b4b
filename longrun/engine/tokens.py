"""Takes tokens from the store's buckets, or from this process's while the store is away."""

from collections.abc import Callable, Sequence

from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.core.token_bucket import Decision, Draw
from longrun.engine.outages import OutageLog
from longrun.runtime.base import Coro, Runtime
from longrun.runtime.clock import Clock
from longrun.stores.memory import Buckets
from longrun.stores.protocol import BucketSteps

Take = Callable[[Runtime, Sequence[Draw]], Coro[list[Decision]]]


def take_through_outages(
    buckets: BucketSteps, clock: Clock, outages: OutageLog, *, strict: bool = False
) -> Take:
    """With `strict`, a fault that only a person can mend is raised rather than logged."""
    fallback = Buckets(clock)

    async def take(runtime: Runtime, draws: Sequence[Draw]) -> list[Decision]:
        try:
            return await buckets.take(runtime, draws)
        except StoreUnavailable as error:
            if strict and isinstance(error, StoreMisconfigured):
                raise
            outages.note(error)
            return await fallback.take(runtime, draws)

    return buckets.take if isinstance(buckets, Buckets) else take  # Memory is never away.
