"""The steps for jobs in memory, under one lock that is never held for long."""

import time
from collections.abc import Sequence
from itertools import takewhile

from longrun.core.claim import STARTED, WITHDRAWN_FOR, Admission, Claim
from longrun.core.errors import ResultTooLarge
from longrun.core.job_state import EXPIRED, INTERRUPTED, RUNNING
from longrun.core.outcome import HEAD_PIECE, OF_ATTEMPTS, Blob, Outcome
from longrun.core.query import Query
from longrun.core.stored_job import Snapshot, Verdict
from longrun.runtime.base import Runtime
from longrun.runtime.chore import Chore
from longrun.runtime.forks import ForkSafeLock
from longrun.stores.answers import note_number, piece_number
from longrun.stores.memory.account import Entry
from longrun.stores.memory.table import JobTable
from longrun.stores.protocol import Renewal, Terms
from longrun.stores.watchers import Watchers

_SWEEP_EVERY = 5.0
_SWEEP_BATCH = 250
_MOST_WITHDRAWN = 1000  # No claim is ever on its way to memory for long.


class MemoryJobs:
    def __init__(
        self,
        tables: dict[str, JobTable],
        budget: int,
        guard: ForkSafeLock,
        watchers: Watchers,
        terms: Terms,
    ) -> None:
        self._tables = tables
        self._table = tables[terms.namespace]
        self._budget = budget
        self._guard = guard
        self._watchers = watchers
        self._terms = terms
        self._now = terms.clock.now
        self._lease_now = terms.clock.real.now
        self._sweeper = Chore(terms.clock.waits, _SWEEP_EVERY, self._sweep)

    async def check(self, runtime: Runtime) -> None:
        pass

    async def claim(
        self,
        runtime: Runtime,
        claim: Claim,
        max_running: int,
        has_room: bool,
        request: bytes = b"",
        attempt: int = 1,
    ) -> Snapshot | Admission:
        table, now, lease_now = self._table, self._now(), self._lease_now()
        if not self._sweeper.scheduled:
            self._sweeper.schedule()
        with self._guard.lock:
            if table.withdrawn and lease_now < table.withdrawn.get(claim.id, lease_now):
                return Admission.NO_ROOM
            job = table.find_earlier(claim, now, lease_now)
            if job is None:
                job = Entry(claim, 0, now, lease_now + self._terms.lease + claim.resume_within)
                job.attempt = attempt
                if request:
                    job.pieces = {piece_number(Blob.REQUEST, 0): request}
                return table.start(job, max_running, has_room, now, lease_now)
            if job.claim.id == claim.id and job.state is RUNNING and job.attempt == attempt:
                return STARTED
            if claim.repeats(job.claim):
                return self._use(job, now, lease_now)
            return job.snapshot(now, lease_now)

    async def withdraw(self, runtime: Runtime, claim: Claim) -> None:
        withdrawn = self._table.withdrawn
        with self._guard.lock:
            if job := self._find(claim.account, claim.id):
                if not job.may_be_withdrawn():
                    return
                self._table.forget(job)
            withdrawn[claim.id] = self._lease_now() + WITHDRAWN_FOR
            if len(withdrawn) > _MOST_WITHDRAWN:
                del withdrawn[next(iter(withdrawn))]
        self._watchers.wake(claim.id)

    async def renew(
        self, runtime: Runtime, renewals: Sequence[Renewal], lease: float
    ) -> list[Verdict]:
        return [self._renew(renewal, lease) for renewal in renewals]

    async def finish(
        self, runtime: Runtime, claim: Claim, attempt: int, outcome: Outcome
    ) -> int | Verdict:
        now, lease_now = self._now(), self._lease_now()
        with self._guard.lock:
            job = self._table.find(claim.account, claim.id, now, lease_now)
            if job is None or job.attempt != attempt:
                return Verdict.UNKNOWN if job is None else Verdict.LOST
            if not job.may_end_as(outcome.state):
                return 0
            evicted = self._table.finish(job, outcome, self._terms.allowance, now, lease_now)
            if job.claim.has_on_end:
                self._table.owe_end(job, now + self._terms.lease)
        if claim.id in self._watchers.by_job:
            self._watchers.wake(claim.id)
        return evicted

    async def read(self, runtime: Runtime, account: str, job_id: str) -> Snapshot | None:
        now, lease_now = self._now(), self._lease_now()
        with self._guard.lock:
            job = self._table.find(account, job_id, now, lease_now)
            return None if job is None else self._use(job, now, lease_now)

    async def request_stop(self, runtime: Runtime, account: str, job_id: str) -> None:
        with self._guard.lock:
            if (job := self._find(account, job_id)) and job.may_be_stopped():
                job.stop_requested = True
        self._watchers.wake(job_id)

    async def abandon(self, runtime: Runtime, claim: Claim, attempt: int, note: bytes) -> None:
        with self._guard.lock:
            job = self._find(claim.account, claim.id)
            if job and job.state is RUNNING and job.attempt == attempt:
                job.abandon(lease_now := self._lease_now())
                job.pieces = {**(job.pieces or {}), note_number(job.attempt): note}
                self._table.settle(job, self._now(), lease_now)
        self._watchers.wake(claim.id)

    async def append(
        self,
        runtime: Runtime,
        claim: Claim,
        attempt: int,
        blob: Blob,
        offset: int,
        pieces: Sequence[bytes],
    ) -> Verdict:
        with self._guard.lock:
            job = self._find(claim.account, claim.id)
            if job is None:
                return Verdict.UNKNOWN
            if job.takes(blob, attempt):
                size = sum(map(len, pieces))
                if size > self._budget:
                    raise ResultTooLarge
                new = dict(enumerate(pieces, piece_number(blob, offset)))
                held = job.pieces = job.pieces or {}
                is_stream = offset == HEAD_PIECE or piece_number(blob, HEAD_PIECE) in held
                if blob in OF_ATTEMPTS or is_stream:
                    self._table.grow(job, size - sum(len(held.get(it, b"")) for it in new))
                elif job.weight:  # It has ended, so nothing else would count this.
                    self._table.charge(job, size)
                held.update(new)
            verdict = job.verdict_on(attempt)
        self._watchers.wake(claim.id)
        return verdict

    async def read_blob(
        self, runtime: Runtime, claim: Claim, blob: Blob, offset: int, most: int
    ) -> list[bytes]:
        first = piece_number(blob, offset)
        with self._guard.lock:
            job = self._find(claim.account, claim.id)
            pieces = (job and job.pieces) or {}
            return [pieces[it] for it in takewhile(pieces.__contains__, range(first, first + most))]

    async def lapsed(self, runtime: Runtime, most: int, after: str = "") -> list[Snapshot]:
        now, lease_now = self._now(), self._lease_now()
        with self._guard.lock:
            jobs = [
                job
                for job_id, job in sorted((self._table.running | self._table.owing).items())
                if job_id > after and self._table.settle(job, now, lease_now)
                if job.awaits_another_attempt(lease_now) or job.owes_its_end(now)
            ]
            return [job.snapshot(now, lease_now) for job in jobs[:most]]

    async def take_over(
        self, runtime: Runtime, claim: Claim, attempt: int, taker: str, max_running: int = 0
    ) -> bool:
        with self._guard.lock:
            job, lease_now = self._find(claim.account, claim.id), self._lease_now()
            if (
                job
                and job.attempt == attempt
                and (
                    job.awaits_another_attempt(lease_now)
                    or self._table.reopen(job, max_running, self._now(), lease_now)
                )
            ):
                job.attempt, job.taker = attempt + 1, taker
                job.alive_until = lease_now + self._terms.lease + job.claim.resume_within
            return job is not None and (job.attempt, job.taker) == (attempt + 1, taker)

    async def put_off_end(
        self, runtime: Runtime, job: Snapshot, seconds: float | None, if_due: bool = False
    ) -> bool:
        with self._guard.lock:
            stored, now = self._find(job.claim.account, job.claim.id), self._now()
            if not stored or not stored.may_put_off_end(job.attempt, job.state):
                return False
            if if_due and not stored.owes_its_end(now):
                return False
            self._table.owe_end(stored, None if seconds is None else now + seconds)
            return True

    async def list_jobs(
        self, runtime: Runtime, account: str, owner: str | None, before: int | None, count: int
    ) -> list[Snapshot]:
        table, now, lease_now = self._table, self._now(), self._lease_now()
        with self._guard.lock:
            own = table.accounts.get(account)
            jobs = [
                job
                for job in (
                    [*own.unended.values(), *map(own.jobs.__getitem__, own.lru)] if own else []
                )
                if (before is None or job.position < before) and owner in (None, job.claim.owner)
                if table.settle(job, now, lease_now) and job.state is not EXPIRED
            ]
            jobs.sort(key=lambda job: -job.position)
            return [job.snapshot(now, lease_now) for job in jobs[:count]]

    async def search(self, runtime: Runtime, query: Query, count: int) -> list[Snapshot]:
        table, found = self._table, list[Snapshot]()
        for name in [query.account] if query.account else list(table.accounts):
            with self._guard.lock:
                now, lease_now = self._now(), self._lease_now()
                if (own := table.accounts.get(name)) is None:
                    continue
                if query.id:
                    ids = [query.id]
                elif query.key:
                    ids = [it.claim.id for key, it in own.keys.items() if key.endswith(query.key)]
                else:
                    ids = [*own.unended, *own.lru]
                jobs = [table.find(name, it, now, lease_now) for it in ids]
                found += [job.snapshot(now, lease_now) for job in jobs if job]
        return query.pick(found, count)

    async def accounts(self, runtime: Runtime) -> list[str]:
        return sorted(it.name for it in list(self._table.accounts.values()) if it.unended or it.lru)

    async def namespaces(self, runtime: Runtime) -> list[str]:
        return sorted(name for name, table in list(self._tables.items()) if table.accounts)

    def close(self) -> None:
        self._sweeper.cancel()

    def _find(self, account: str, job_id: str) -> Entry | None:
        return self._table.find(account, job_id, self._now(), self._lease_now())

    def _use(self, job: Entry, now: float, lease_now: float) -> Snapshot:
        if self._terms.allowance.refresh_on_use:
            self._table.accounts[job.claim.account].lru.use(job.claim.id)
        return job.snapshot(now, lease_now, job.answer)

    def _renew(self, renewal: Renewal, lease: float) -> Verdict:
        claim, table = renewal.claim, self._table
        with self._guard.lock:
            job = table.running.get(claim.id) or self._find(claim.account, claim.id)
            if job is None:
                return Verdict.UNKNOWN
            if job.attempt == renewal.attempt and job.state is RUNNING:
                job.alive_until = self._lease_now() + lease + job.claim.resume_within
                job.progress = renewal.progress
            elif job.attempt == renewal.attempt and job.state is INTERRUPTED:
                table.end(job, INTERRUPTED, self._now())
            return job.verdict_on(renewal.attempt)

    def _sweep(self) -> bool:
        table = self._table
        with self._guard.lock:
            for job in list(table.running.values()):
                table.settle(job, self._now(), self._lease_now())
        while True:
            with self._guard.lock:
                if not table.sweep(self._now(), self._lease_now(), _SWEEP_BATCH):
                    return bool(table.accounts)
            time.sleep(0.0002)  # Locks are not fair: let a waiting request have this one.
