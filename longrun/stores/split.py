"""Jobs in one store, and limits and pools in another."""

from msgspec.structs import replace

from longrun.core.errors import StoreMisconfigured
from longrun.runtime.base import Runtime
from longrun.stores.protocol import Session, Store, Terms

_HELD_BY_NOBODY = ("longrun check", "nobody")  # To release it tries the way in, and no more.


class SplitStore:
    """Parts connect on first use, so neither store is asked for what the other does."""

    def __init__(self, for_jobs: Store, for_limits: Store) -> None:
        self.for_jobs = for_jobs
        self._for_limits = for_limits

    async def check_limits(self, runtime: Runtime, session: Session) -> None:
        try:
            await session.slots.release(runtime, _HELD_BY_NOBODY)
        except StoreMisconfigured as error:
            raise StoreMisconfigured(f"in limit_store: {error}") from None

    def open(self, terms: Terms) -> Session:
        jobs, limits = self.for_jobs.open(terms), self._for_limits.open(terms)

        def close() -> None:
            try:
                jobs.close()
            finally:
                limits.close()

        is_shared = jobs.is_shared and limits.is_shared
        return replace(
            jobs, buckets=limits.buckets, slots=limits.slots, close=close, is_shared=is_shared
        )
