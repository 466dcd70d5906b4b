"""Small facts that all workers must agree on, made of steps that every store has."""

from msgspec.structs import replace

from longrun.core.caller import digest
from longrun.core.checks import LARGEST_COUNT
from longrun.core.claim import Claim
from longrun.core.token_bucket import Rate
from longrun.runtime.base import Runtime
from longrun.runtime.forks import ForkSafeLock
from longrun.stores.protocol import BucketSteps, Session, Store, Terms
from longrun.stores.split import SplitStore

_MEMO = "memo"


class Memos:
    def __init__(self, store: Store, terms: Terms, buckets: BucketSteps) -> None:
        self._buckets: BucketSteps | None = buckets
        if isinstance(store, SplitStore):  # A store for limits may forget, or serve one process.
            store, self._buckets = store.for_jobs, None
        self._store = store
        self._terms = replace(terms, namespace=f"{terms.namespace}/memos")  # Off the jobs' lists.
        self._guard = ForkSafeLock()
        self._session: Session | None = None

    async def is_first(self, runtime: Runtime, deed: str, job: Claim) -> bool:
        """True for one caller only, while the job's answer is kept: its bucket has one token."""
        once = Rate(1, job.keep, 1, window=True)
        buckets = self._opened().buckets if self._buckets is None else self._buckets
        [decision] = await buckets.take(runtime, [(f"longrun {deed}", job.id, once, 1)])
        return decision.allowed

    async def write(self, runtime: Runtime, name: str, text: str, lasting: float) -> None:
        """The first text of a name stands. It is the claim of a job that nobody runs."""
        claim = Claim(digest(name), _MEMO, _MEMO, text, "", "", "", "", "", False, 1.0, lasting)
        await self._opened().jobs.claim(runtime, claim, LARGEST_COUNT, True)

    async def read(self, runtime: Runtime, name: str) -> str | None:
        found = await self._opened().jobs.read(runtime, _MEMO, digest(name))
        return None if found is None else found.claim.route

    def close(self) -> None:
        if self._session is not None:
            self._session.close()

    def _opened(self) -> Session:
        with self._guard.lock:
            self._session = self._session or self._store.open(self._terms)
            return self._session
