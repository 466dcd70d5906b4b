"""Jobs in one store, and limits and pools in another."""

from msgspec.structs import replace

from longrun.stores.protocol import Session, Store, Terms


class SplitStore:
    """Parts connect on first use, so neither store is asked for what the other does."""

    def __init__(self, for_jobs: Store, for_limits: Store) -> None:
        self._for_jobs = for_jobs
        self._for_limits = for_limits

    def open(self, terms: Terms) -> Session:
        jobs, limits = self._for_jobs.open(terms), self._for_limits.open(terms)

        def close() -> None:
            try:
                jobs.close()
            finally:
                limits.close()

        is_shared = jobs.is_shared and limits.is_shared
        return replace(
            jobs, buckets=limits.buckets, slots=limits.slots, close=close, is_shared=is_shared
        )
