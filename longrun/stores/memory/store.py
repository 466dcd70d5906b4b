"""The store protocol over the tables in memory, under one lock that is never held for long."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from itertools import islice

from msgspec.structs import replace

from longrun.core import checks
from longrun.core.errors import ResultTooLarge
from longrun.core.idempotency import is_repeat
from longrun.core.job_state import RUNNING
from longrun.core.record import Record
from longrun.core.token_bucket import Decision, Rate
from longrun.runtime.base import Runtime
from longrun.runtime.chore import Chore
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.stores.memory.buckets import Buckets
from longrun.stores.memory.budget import Budget
from longrun.stores.memory.jobs import JobTable
from longrun.stores.protocol import Refusal, Terms
from longrun.stores.watchers import Watchers

_SWEEP_EVERY = 5.0
_SWEEP_BATCH = 250


class MemoryStore:
    """Jobs and limits for one process, shared by all its threads and event loops.

    Args:
        max_bytes: The budget for jobs and their answers, over all accounts.
    """

    def __init__(self, max_bytes: int = 512 << 20) -> None:
        self.budget = Budget(checks.count("max_bytes", max_bytes))
        self.tables: dict[str, JobTable] = {}
        self.buckets: dict[str, Buckets] = {}
        self.pools: dict[tuple[str, str], dict[str, float]] = {}  # Each holder's lease.
        self.watchers = Watchers()
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self.lock = threading.Lock()

    def open(self, terms: Terms) -> "MemorySession":
        self.tables.setdefault(terms.namespace, JobTable(terms.namespace, self.budget, self.tables))
        self.buckets.setdefault(terms.namespace, Buckets(terms.clock))
        return MemorySession(self, terms)


class MemorySession:
    def __init__(self, store: MemoryStore, terms: Terms) -> None:
        self.buckets = store.buckets[terms.namespace]
        self._store = store
        self._terms = terms
        self._table = store.tables[terms.namespace]
        self._now = terms.clock.now
        self._lease_now = terms.clock.real.now
        self._sweeper = Chore(terms.clock.waits, _SWEEP_EVERY, self._sweep)

    async def check(self, runtime: Runtime) -> None:
        pass

    async def claim(
        self, runtime: Runtime, job: Record, max_running: int, may_start: bool
    ) -> Record | Refusal:
        table, now, lease_now = self._table, self._now(), self._lease_now()
        with self._store.lock:
            earlier = table.find_earlier(job, now, lease_now)
            if earlier is not None:
                if is_repeat(job, earlier):
                    return self._use(earlier, now, lease_now)
                return _without_answer(earlier, now, lease_now)
            stored = replace(job, lease_until=lease_now + self._terms.lease)
            refusal = table.start(stored, max_running, may_start, now, lease_now)
            outcome = refusal or stored.seen_at(now, lease_now)
        if not self._sweeper.scheduled:
            self._sweeper.schedule()
        return outcome

    async def withdraw(self, runtime: Runtime, job: Record) -> None:
        with self._store.lock:
            if stored := self._find(job.account, job.id):
                self._table.withdraw(stored, self._now())
        self._store.watchers.wake(job.id)

    async def renew(
        self, runtime: Runtime, jobs: Sequence[Record], lease: float
    ) -> Collection[str]:
        must_stop = []
        for job in jobs:
            with self._store.lock:
                account = self._table.accounts.get(job.account)
                stored = account and account.jobs.get(job.id)
                if stored and stored.state is RUNNING:
                    stored.lease_until, stored.progress = self._lease_now() + lease, job.progress
                    if stored.stop_requested:
                        must_stop.append(job.id)
                elif stored:
                    self._table.keep_if_interrupted(stored, self._now())
        return must_stop

    async def finish(self, runtime: Runtime, job: Record, frees_key: bool) -> int | None:
        store, answer = self._store, job.answer
        if answer is not None and not isinstance(answer.body, bytes):
            if len(answer.body) > store.budget.size:
                raise ResultTooLarge
            answer.body = await runtime.call(answer.body.__getitem__, slice(None))
        now = self._now()
        with store.lock:
            stored = self._table.find(job.account, job.id, now, self._lease_now())
            if stored is None:
                return None
            evicted = self._table.finish(stored, job, frees_key, self._terms.allowance, now)
        if job.id in store.watchers.by_job:
            store.watchers.wake(job.id)
        return evicted

    async def read(self, runtime: Runtime, account: str, job_id: str) -> Record | None:
        now, lease_now = self._now(), self._lease_now()
        with self._store.lock:
            job = self._table.find(account, job_id, now, lease_now)
            return job and self._use(job, now, lease_now)

    async def request_stop(self, runtime: Runtime, account: str, job_id: str) -> None:
        with self._store.lock:
            job = self._find(account, job_id)
            if job is None or job.state is not RUNNING:
                return
            job.stop_requested = True
        self._store.watchers.wake(job_id)

    async def list_jobs(
        self, runtime: Runtime, account: str, credential: str | None, before: int | None, count: int
    ) -> list[Record]:
        table, now, lease_now = self._table, self._now(), self._lease_now()
        with self._store.lock:
            listed = table.accounts[account].listed if account in table.accounts else {}
            wanted = (
                _without_answer(job, now, lease_now)
                for job in reversed(list(listed.values()))
                if (before is None or job.position < before)
                and (credential is None or job.credential == credential)
                and table.settle(job, now, lease_now)
                and job.id in listed
            )
            return list(islice(wanted, count))

    async def accounts(self, runtime: Runtime) -> list[str]:
        return sorted(it.name for it in list(self._table.accounts.values()) if it.listed)

    def watch(self, job_id: str, wake: Callable[[], object]) -> None:
        self._store.watchers.add(job_id, wake)

    def unwatch(self, job_id: str, wake: Callable[[], object]) -> None:
        self._store.watchers.remove(job_id, wake)

    async def take(
        self, runtime: Runtime, limit: str, subject: str, rate: Rate, cost: int
    ) -> Decision:
        return self.buckets.take(limit, subject, rate, cost)

    async def hold_slot(self, runtime: Runtime, pool: str, holder: str, slots: int) -> bool:
        now = self._lease_now()
        with self._store.lock:
            leases = self._store.pools.setdefault((self._terms.namespace, pool), {})
            if len(leases) >= slots:
                for lapsed in [other for other, until in leases.items() if until <= now]:
                    del leases[lapsed]
            if len(leases) < slots or holder in leases:
                leases[holder] = now + self._terms.lease
            return holder in leases

    async def renew_slots(
        self, runtime: Runtime, held: Sequence[tuple[str, str]], lease: float
    ) -> None:
        with self._store.lock:
            for pool, holder in held:
                leases = self._store.pools.get((self._terms.namespace, pool), {})
                if holder in leases:
                    leases[holder] = self._lease_now() + lease

    async def release_slot(self, runtime: Runtime, pool: str, holder: str) -> None:
        with self._store.lock:
            self._store.pools.get((self._terms.namespace, pool), {}).pop(holder, None)

    def close(self) -> None:
        self._sweeper.cancel()

    def _find(self, account: str, job_id: str) -> Record | None:
        return self._table.find(account, job_id, self._now(), self._lease_now())

    def _use(self, job: Record, now: float, lease_now: float) -> Record:
        if self._terms.allowance.refresh_on_use:
            self._table.accounts[job.account].lru.use(job.id)
        return job.seen_at(now, lease_now)

    def _sweep(self) -> bool:
        with self._store.lock:
            self._table.interrupt_lapsed(self._now(), self._lease_now())
        more = True
        while more:
            with self._store.lock:
                more = self._table.expire_due(self._now(), _SWEEP_BATCH)
            if more:
                time.sleep(0.0002)  # Locks are not fair: let a waiting request have this one.
        return bool(self._table.accounts)


def _without_answer(job: Record, now: float, lease_now: float) -> Record:
    seen = job.seen_at(now, lease_now)
    seen.answer = None
    return seen
