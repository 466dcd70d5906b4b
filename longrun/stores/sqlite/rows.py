"""Reading jobs, which takes no lock unless it finds that time has changed one."""

import shutil

from msgspec.structs import replace

from longrun.core.claim import Claim, is_within_fair_share
from longrun.core.job_state import EXPIRED, FORGOTTEN, RUNNING, State
from longrun.core.stored_job import Snapshot, StoredJob
from longrun.stores.answers import unpack_answer
from longrun.stores.protocol import Terms
from longrun.stores.sqlite.connection import CannotWrite, Locked
from longrun.stores.sqlite.database import Database, Write

# As in the view `overdue`.
ALIVE_UNTIL = "CASE WHEN lease_from > :lease_now + 60 THEN resume_within ELSE lease_until END"
_SELECT = f"""SELECT id, owner, kind, route, credential, key, fingerprint, sameness, twin,
    cancellable, keep, remember, resume_within, has_on_end, origin, position, started_at,
    {ALIVE_UNTIL}, state, attempt, taker, stop_requested, progress, NULL, ended_at,
    CASE WHEN has_on_end THEN (SELECT end_due FROM owed_ends WHERE job = position) END, lease_until,
    used < (SELECT max(used) FROM jobs AS kept WHERE owner = jobs.owner AND used NOT NULL),
    (SELECT answer FROM answers WHERE :with_answer AND position = jobs.position) FROM jobs """
# No index has all of an owner's rows, so they are counted in a sample. Each takes about 600 bytes.
_HELD = """WITH RECURSIVE sample (position, stride) AS (
        SELECT max(position), (max(position) - (SELECT min(position) FROM jobs)) / 200 | 1 FROM jobs
        UNION ALL SELECT position - stride, stride FROM sample LIMIT 400
    ) SELECT 600 * total(stride) + (SELECT total(size) FROM totals WHERE owner = :owner)
    FROM sample CROSS JOIN jobs USING (position) WHERE owner = :owner"""
_REUSABLE = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
_LARGEST_LOG = 16 << 20


class Job(StoredJob, eq=False, gc=False):
    lease_until: float = 0.0
    is_behind: bool = False  # Whether its account has used another answer since.
    packed: bytes | None = None


class JobRows:
    def __init__(self, db: Database, terms: Terms) -> None:
        self.db = db
        self._terms = terms
        self._prefix = f"{terms.namespace}\n"

    async def _select(self, clauses: str, with_answer: bool = False, **values: object) -> list[Job]:
        """The jobs that are still remembered, as time has left them."""
        may_write = True
        while True:
            self._now, self._lease_now = self._terms.clock.now(), self._terms.clock.real.now()
            values.update(now=self._now, lease_now=self._lease_now, with_answer=with_answer)
            jobs, overdue = [], []
            for row in self.db.query(_SELECT + clauses, values):
                fields = [*row]
                fields[1], fields[9] = row[1].removeprefix(self._prefix), bool(row[9])
                fields[13] = bool(row[13])
                job = Job(Claim(*fields[:15]), *row[15:])
                job.state = State(job.state)
                state = job.pass_time(self._now, self._lease_now)
                if state is FORGOTTEN or (job.state is RUNNING and state is not RUNNING):
                    overdue.append((job.claim.id,))
                job.state = state
                if state is EXPIRED:
                    job.claim, job.progress, job.packed = replace(job.claim, origin=""), b"", None
                if state is not FORGOTTEN:
                    jobs.append(job)
            if not overdue or not may_write:
                return jobs
            try:
                await Write("sweeps", overdue)
            except CannotWrite:
                may_write = False

    async def _find(self, account: str, job_id: str, with_answer: bool = False) -> Job | None:
        clauses, owner = "WHERE id = :id AND owner = :owner", self._prefix + account
        return next(iter(await self._select(clauses, with_answer, id=job_id, owner=owner)), None)

    def _show(self, job: Job) -> Snapshot:
        return job.snapshot(self._now, self._lease_now)

    async def _use(self, job: Job) -> Snapshot:
        snapshot = job.snapshot(self._now, self._lease_now, unpack_answer(job.packed))
        if job.is_behind and job.packed and self._terms.allowance.refresh_on_use:
            try:
                await Write("uses", [(job.claim.id,)])
            except (CannotWrite, Locked):  # The answer matters more than its place in the LRU.
                pass
        return snapshot

    def _has_room(self, owner: str | None = None, size: int = 0) -> bool:
        """Whether `size` more bytes fit, and `owner` is within its fair share."""
        try:
            free = shutil.disk_usage(self.db.path).free - size
            if free > self.db.path.stat().st_size + _LARGEST_LOG:  # More than all accounts hold.
                return True
        except FileNotFoundError:  # Just deleted, which the next batch will see.
            return True
        held = self.db.query(_HELD, {"owner": owner})[0][0]
        return is_within_fair_share(held, free + self.db.query(_REUSABLE)[0][0])
