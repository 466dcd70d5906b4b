"""Rows of jobs: finding them, and what time and eviction do to them."""

from sqlite3 import Cursor
from typing import Any

from longrun.core.job_state import EXPIRED, FORGOTTEN, RUNNING, State
from longrun.core.record import Record
from longrun.stores.protocol import Terms

LAPSED = "state = 'running' AND NOT (lease_from <= :lease_now AND :lease_now < lease_until)"
_SELECT = """SELECT id, owner, kind, route, credential, key, fingerprint, cancellable, keep,
    remember, state, progress, NULL, stop_requested, position, started_at, ended_at,
    CASE WHEN lease_from <= :lease_now THEN lease_until ELSE :lease_now END FROM jobs"""
_STATES = {state.value: state for state in State}
_SWEPT_WITH_EACH_FINISH = 4


class JobRows:
    """One step's view of the tables. In here, a record's `account` holds its `owner`.

    With `writes` off, as on a full disk, it finds what is there and changes nothing.
    """

    __slots__ = ("_db", "_lease_now", "_now", "_terms", "_writes")

    def __init__(self, db: Cursor, terms: Terms, writes: bool = True) -> None:
        self._db = db
        self._terms = terms
        self._writes = writes
        self._now = terms.clock.now()
        self._lease_now = terms.clock.real.now()

    def sweep(self, most: int) -> bool:
        """Apply time to jobs that nobody asks about, and say whether more may be due."""
        for job in self._select(f"INDEXED BY running WHERE {LAPSED} LIMIT :most", most=most):
            self._settle(job)
        return self._expire_due(most)

    def _select(self, clauses: str, **values: Any) -> list[Record]:
        values["lease_now"] = self._lease_now
        jobs = [Record(*row) for row in self._db.execute(f"{_SELECT} {clauses}", values)]
        for job in jobs:
            job.state, job.cancellable = _STATES[job.state], bool(job.cancellable)
            job.stop_requested = bool(job.stop_requested)
        return jobs

    def _find(self, owner: str, job_id: str) -> Record | None:
        jobs = self._select("WHERE id = :id AND owner = :owner", id=job_id, owner=owner)
        return jobs[0] if jobs and self._settle(jobs[0]) else None

    def _settle(self, job: Record) -> bool:
        """Apply what time has done to a job, and say whether it is still remembered."""
        if job.state is RUNNING:
            if self._lease_now < job.lease_until:
                return True
            job.state, job.ended_at = State.INTERRUPTED, job.lapsed_at(self._now, self._lease_now)
            if self._writes:
                self._db.execute(
                    "UPDATE jobs SET state = ?, ended_at = ?, due_at = ? WHERE position = ?",
                    (job.state.value, job.ended_at, job.expires_at, job.position),
                )
        state = job.state_at(self._now)
        if state is not job.state and self._writes:
            (self._forget if state is FORGOTTEN else self._expire)(job)
        if state is EXPIRED:
            job.progress = b""
        job.state = state
        return state is not FORGOTTEN

    def _expire_due(self, most: int) -> bool:
        due = self._select("WHERE due_at <= :now LIMIT :most", now=self._now, most=most)
        for job in due:
            self._settle(job)
        return len(due) == most

    def _evict(self, owner: str) -> int:
        if self._expire_due(_SWEPT_WITH_EACH_FINISH) and self._exceeds_allowance(owner):
            # Answers that have expired must not crowd out those that have not.
            clauses = "INDEXED BY lru WHERE owner = :owner AND used IS NOT NULL AND due_at <= :now"
            for job in self._select(clauses, owner=owner, now=self._now):
                self._settle(job)
        evicted = 0
        while self._exceeds_allowance(owner):
            clauses = "WHERE owner = :owner AND used IS NOT NULL ORDER BY used LIMIT 1"
            self._expire(self._select(clauses, owner=owner)[0])
            evicted += 1
        return evicted

    def _exceeds_allowance(self, owner: str) -> bool:
        rows = self._db.execute(
            "SELECT answers, size FROM totals WHERE owner = ?", (owner,)
        ).fetchall()
        return bool(rows) and self._terms.allowance.is_exceeded_by(*rows[0])

    def _drop_answer(self, job: Record) -> None:
        db = self._db
        if db.execute("DELETE FROM answers WHERE position = ?", (job.position,)).rowcount:
            db.execute(
                """UPDATE totals SET answers = answers - 1,
                size = size - (SELECT size FROM jobs WHERE position = ?) WHERE owner = ?""",
                (job.position, job.account),
            )
            db.execute("DELETE FROM totals WHERE owner = ? AND answers = 0", (job.account,))

    def _expire(self, job: Record) -> None:
        self._drop_answer(job)
        self._db.execute("DELETE FROM chunks WHERE position = ?", (job.position,))
        self._db.execute(
            """UPDATE jobs SET state = 'expired', progress = x'', used = NULL, due_at = ?
            WHERE position = ?""",
            (job.forgotten_at, job.position),
        )

    def _forget(self, job: Record) -> None:
        if job.state is not EXPIRED:
            self._expire(job)
        self._db.execute("DELETE FROM jobs WHERE position = ?", (job.position,))
