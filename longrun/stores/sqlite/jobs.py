"""The steps for jobs. What must be atomic is in `sql/jobs_steps.sql`."""

import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import astuple

from longrun.core.claim import STARTED, WITHDRAWN_FOR, Admission, Claim
from longrun.core.errors import ResultTooLarge, StoreUnavailable
from longrun.core.job_state import EXPIRED, RUNNING
from longrun.core.outcome import Blob, Outcome
from longrun.core.query import Query
from longrun.core.stored_job import Snapshot, Verdict
from longrun.runtime.base import Runtime
from longrun.runtime.chore import Chore
from longrun.runtime.threads import THREADS, run_blocking
from longrun.stores.answers import note_number, pack_answer, piece_number
from longrun.stores.protocol import Renewal, Terms
from longrun.stores.sqlite.database import Database, Write, brief, step
from longrun.stores.sqlite.rows import ALIVE_UNTIL, JobRows
from longrun.stores.sqlite.search import SQLiteSearch

_EARLIER = """WHERE position = coalesce(
        (SELECT position FROM jobs WHERE id = :id),
        (SELECT position FROM jobs WHERE owner = :owner AND key = :key AND key != ''),
        (SELECT min(position) FROM jobs INDEXED BY running WHERE :key = '' AND :twin != ''
            AND state = 'running' AND (owner, kind, twin, credential) = (:owner, :kind, :twin, :by))
    ) AND NOT EXISTS (SELECT 1 FROM withdrawn WHERE id = :id AND :now < until)"""
_RUNNING = "INDEXED BY running WHERE state = 'running' AND"
_OURS = "owner > :prefix AND owner < :prefix || x'ff' AND id > :after"
_LAPSED = f"""WHERE position IN (
        SELECT position FROM jobs {_RUNNING} {_OURS} AND (resume_within OR has_on_end)
            AND {ALIVE_UNTIL} - resume_within <= :lease_now
            AND (has_on_end OR :lease_now < {ALIVE_UNTIL})
        UNION ALL SELECT position FROM owed_ends CROSS JOIN jobs ON position = job
        WHERE end_due <= :now AND has_on_end AND state != 'running' AND {_OURS}
    ) ORDER BY +id LIMIT :most"""
_LISTED = """INDEXED BY listed WHERE owner = :owner AND state != 'expired' AND position < :before
    AND ifnull(due_at > :now, 1) AND ifnull(credential = :by, 1) ORDER BY position DESC LIMIT :n"""
_PIECES = """SELECT number, chunk FROM chunks JOIN jobs USING (position)
    WHERE id = ? AND number BETWEEN ? AND ? ORDER BY number"""
_OVERDUE = f"""SELECT id FROM jobs {_RUNNING} {ALIVE_UNTIL} <= :lease_now
    UNION ALL SELECT id FROM jobs WHERE due_at <= :now LIMIT 200"""


class SQLiteJobs(JobRows):
    def __init__(self, db: Database, searcher: SQLiteSearch, terms: Terms) -> None:
        super().__init__(db, terms)
        self._searcher = searcher
        self.sweeper = Chore(terms.clock.waits, 5.0, self._sweep)

    @step
    async def check(self) -> None:
        self.db.query("SELECT 1")
        self.sweeper.schedule()  # Which also has an idle worker let go of a replaced file.

    @step
    async def claim(
        self, claim: Claim, max_running: int, has_room: bool, request: bytes = b"", attempt: int = 1
    ) -> Snapshot | Admission:
        if not self.sweeper.scheduled:
            self.sweeper.schedule()
        owner = self._prefix + claim.account
        names = {"id": claim.id, "key": claim.key, "twin": claim.twin, "by": claim.owner}
        names |= {"owner": owner, "kind": claim.kind}
        may_repeat = bool(claim.key or claim.twin)  # Any other finds itself, if it was sent twice.
        while True:
            for job in await self._select(_EARLIER, True, **names) if may_repeat else ():
                if job.claim.id == claim.id and job.state is RUNNING and job.attempt == attempt:
                    return STARTED
                return await self._use(job) if claim.repeats(job.claim) else self._show(job)
            terms = (self._terms.lease, max_running, has_room and self._has_room(owner))
            row = (claim.id, owner, *astuple(claim)[2:], *terms, request, attempt)
            must_last = bool(claim.key or claim.resume_within or claim.has_on_end)
            [(reply,)] = await Write("claims", [row], must_last)
            if reply != "found":
                return Admission(reply)
            may_repeat = True

    @step
    async def withdraw(self, claim: Claim) -> None:
        await Write("withdrawals", [(claim.id, WITHDRAWN_FOR)], True)

    @step
    async def renew(self, renewals: Sequence[Renewal], lease: float) -> list[Verdict]:
        rows = [(it.claim.id, it.attempt, it.progress, lease) for it in renewals]
        unusual = set(await Write("renewals", rows))
        return [
            await self._judge(it.claim, it.attempt) if (it.claim.id,) in unusual else Verdict.GO_ON
            for it in renewals
        ]

    @step
    async def finish(self, claim: Claim, attempt: int, outcome: Outcome) -> int | Verdict:
        body, allowance = outcome.answer.body if outcome.answer else b"", self._terms.allowance
        job = (claim.id, self._prefix + claim.account, attempt)
        end = (outcome.state.value, outcome.progress, outcome.frees_key)
        answer = (pack_answer(outcome.answer), len(body), sum(1 << it for it in outcome.erases()))
        lease = claim.has_on_end and self._terms.lease
        note = (note_number(attempt), outcome.note) if outcome.note else (0, 0)
        row = (*job, *end, *answer, allowance.answers, allowance.size, lease, *note)
        if replies := await Write("finishes", [row], True):
            return replies.count(("evicted",))
        verdict = await self._judge(claim, attempt)
        return verdict if verdict in (Verdict.UNKNOWN, Verdict.LOST) else 0

    @step
    @brief
    async def read(self, account: str, job_id: str) -> Snapshot | None:
        job = await self._find(account, job_id, with_answer=True)
        return None if job is None else await self._use(job)

    @step
    async def request_stop(self, account: str, job_id: str) -> None:
        if (job := await self._find(account, job_id)) and job.may_be_stopped():
            await Write("stops", [(job_id,)], True)

    @step
    async def abandon(self, claim: Claim, attempt: int, note: bytes) -> None:
        await Write("abandonments", [(claim.id, attempt, note_number(attempt + 1), note)], True)

    @step
    async def append(
        self, claim: Claim, attempt: int, blob: Blob, offset: int, pieces: Sequence[bytes]
    ) -> Verdict:
        if not self._has_room(size=2 * sum(map(len, pieces))):  # In the log, and then in the file.
            raise ResultTooLarge
        numbered = enumerate(pieces, piece_number(blob, offset))
        await Write("pieces", [(claim.id, attempt, *piece) for piece in numbered], True)
        return await self._judge(claim, attempt)

    @step
    async def read_blob(self, claim: Claim, blob: Blob, offset: int, most: int) -> list[bytes]:
        job, first = await self._find(claim.account, claim.id), piece_number(blob, offset)
        if job is None or job.state is EXPIRED:
            return []
        rows = self.db.query(_PIECES, (claim.id, first, first + most - 1))
        return [piece for due, (number, piece) in enumerate(rows, first) if number == due]

    @step
    async def lapsed(self, most: int, after: str = "") -> list[Snapshot]:
        jobs = await self._select(_LAPSED, prefix=self._prefix, most=most, after=after)
        return [self._show(job) for job in jobs]

    @step
    async def take_over(self, claim: Claim, attempt: int, taker: str, max_running: int = 0) -> bool:
        job = await self._find(claim.account, claim.id)
        if job and (job.awaits_another_attempt(self._lease_now) or job.may_be_reopened()):
            row = (claim.id, attempt, job.lease_until, taker, self._terms.lease, max_running)
            await Write("take_overs", [row], True)
            job = await self._find(claim.account, claim.id)
        return job is not None and (job.attempt, job.taker) == (attempt + 1, taker)

    @step
    async def put_off_end(self, job: Snapshot, seconds: float | None, if_due: bool = False) -> bool:
        stored = await self._find(job.claim.account, job.claim.id)
        if not stored or not stored.may_put_off_end(job.attempt, job.state):
            return False
        if if_due and not stored.owes_its_end(self._now):
            return False
        row = (stored.position, job.attempt, job.state.value, stored.end_due, seconds)
        return bool(await Write("put_offs", [row]))

    @step
    async def list_jobs(
        self, account: str, owner: str | None, before: int | None, count: int
    ) -> list[Snapshot]:
        page = {"before": 1 << 62 if before is None else before, "n": count}
        jobs = await self._select(_LISTED, False, owner=self._prefix + account, by=owner, **page)
        return [self._show(job) for job in jobs if job.state is not EXPIRED]

    async def search(self, runtime: Runtime, query: Query, count: int) -> list[Snapshot]:
        return await self._searcher.search(runtime, query, count)

    @step
    async def accounts(self) -> list[str]:
        rows = self.db.query("SELECT DISTINCT owner FROM jobs WHERE state != 'expired'")
        return sorted(it[len(self._prefix) :] for (it,) in rows if it.startswith(self._prefix))

    @step
    async def namespaces(self) -> list[str]:
        rows = self.db.query("SELECT DISTINCT owner FROM jobs")
        return sorted({owner.partition("\n")[0] for (owner,) in rows})

    async def _judge(self, claim: Claim, attempt: int) -> Verdict:
        job = await self._find(claim.account, claim.id)
        return Verdict.UNKNOWN if job is None else job.verdict_on(attempt)

    def _sweep(self) -> bool:
        with suppress(StoreUnavailable):  # Requests report that, and the next sweep catches up.
            while run_blocking(self._sweep_some(THREADS)):
                time.sleep(0.003)  # Longer than a waiting writer sleeps.
        return True

    @step
    async def _sweep_some(self) -> bool:
        clock = self._terms.clock
        if overdue := self.db.query(_OVERDUE, {"now": clock.now(), "lease_now": clock.real.now()}):
            await Write("sweeps", overdue)
        return len(overdue) == 200
