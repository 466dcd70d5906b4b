"""The steps for jobs, in SQL. Each runs inside a transaction that holds the write lock."""

from collections.abc import Sequence

from msgspec.structs import replace

from longrun.core.idempotency import is_repeat, twin_of
from longrun.core.job_state import EXPIRED, FORGOTTEN, RUNNING, TRANSITIONS, UNFINISHED
from longrun.core.record import Record
from longrun.stores.protocol import Refusal
from longrun.stores.sqlite.rows import LAPSED, JobRows

# A job, and its stored answer if the reader may have it.
Found = tuple[Record, bytes | None]

_NEXT_USE = (
    "(SELECT coalesce(max(used), 0) + 1 FROM jobs WHERE owner = :owner AND used IS NOT NULL)"
)


class JobTable(JobRows):
    __slots__ = ()

    def claim(self, owner: str, job: Record, max_running: int, may_start: bool) -> Found | Refusal:
        if earlier := self._find_earlier(owner, job):
            return self._use(earlier) if is_repeat(job, earlier) else (self._seen(earlier), None)
        if self._count_running(owner, job.kind) >= max_running:
            lapsed = self._select(
                f"WHERE owner = :owner AND kind = :kind AND {LAPSED}", owner=owner, kind=job.kind
            )
            for other in lapsed:
                self._settle(other)
            if not lapsed or self._count_running(owner, job.kind) >= max_running:
                return Refusal.ACCOUNT_FULL
        # A claim that its sender gave up on may still get here, even after its withdrawal.
        if not may_start or not self._writes or job.state is FORGOTTEN:
            return Refusal.NO_ROOM
        lease_until = self._lease_now + self._terms.lease
        self._db.execute(
            """INSERT INTO jobs (id, owner, kind, route, credential, key, fingerprint, cancellable,
                keep, remember, state, started_at, lease_from, lease_until)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'running', ?, ?, ?)""",
            (
                job.id, owner, job.kind, job.route, job.credential, job.key, job.fingerprint,
                job.cancellable, job.keep, job.remember,
                self._now, self._lease_now, lease_until,
            ),
        )  # fmt: skip
        started = replace(
            job, position=self._db.lastrowid, started_at=self._now, lease_until=lease_until
        )
        return started.seen_at(self._now, self._lease_now), None

    def withdraw(self, owner: str, job_id: str) -> None:
        if (job := self._find(owner, job_id)) and job.state in UNFINISHED:
            self._forget(job)

    def renew(self, jobs: Sequence[Record], lease: float) -> list[str]:
        self._db.executemany(
            """UPDATE jobs SET progress = ?, lease_from = ?, lease_until = ?
            WHERE id = ? AND state = 'running'""",
            [(job.progress, self._lease_now, self._lease_now + lease, job.id) for job in jobs],
        )
        self._db.executemany(
            """UPDATE jobs SET ended_at = :now, due_at = :now + keep
            WHERE id = :id AND state = 'interrupted' AND due_at > :now""",
            [{"now": self._now, "id": job.id} for job in jobs],
        )
        must_stop = "SELECT 1 FROM jobs WHERE id = ? AND state = 'running' AND stop_requested"
        return [
            job.id
            for job in jobs
            if job.cancellable and self._db.execute(must_stop, (job.id,)).fetchall()
        ]

    def put_chunk(self, job_id: str, number: int, chunk: bytes) -> None:
        self._db.execute(
            """INSERT OR REPLACE INTO chunks SELECT position, ?, ? FROM jobs
            WHERE id = ? AND state IN ('running', 'interrupted')""",
            (number, chunk, job_id),
        )

    def get_chunk(self, job_id: str, number: int) -> bytes | None:
        query = "SELECT chunk FROM chunks JOIN jobs USING (position) WHERE id = ? AND number = ?"
        rows = self._db.execute(query, (job_id, number)).fetchall()
        return rows[0][0] if rows else None

    def finish(
        self, owner: str, outcome: Record, answer: bytes, size: int, frees_key: bool
    ) -> int | None:
        job, db = self._find(owner, outcome.id), self._db
        if job is None:
            return None
        if outcome.state not in TRANSITIONS[job.state]:
            return 0
        if job.state is not RUNNING:
            self._drop_answer(job)
        db.execute(
            f"""UPDATE jobs SET state = :state, progress = :progress, ended_at = :now,
                due_at = :now + keep, size = :size, used = {_NEXT_USE}
            WHERE position = :position""",
            {"state": outcome.state.value, "progress": outcome.progress, "now": self._now}
            | {"size": size, "owner": owner, "position": job.position},
        )
        if frees_key:
            db.execute("UPDATE jobs SET key = '' WHERE position = ?", (job.position,))
        db.execute("INSERT INTO answers VALUES (?, ?)", (job.position, answer))
        db.execute(
            """INSERT INTO totals VALUES (?, 1, ?) ON CONFLICT (owner)
            DO UPDATE SET answers = answers + 1, size = size + excluded.size""",
            (owner, size),
        )
        return self._evict(owner)

    def read(self, owner: str, job_id: str) -> Found | None:
        job = self._find(owner, job_id)
        return None if job is None else self._use(job)

    def request_stop(self, owner: str, job_id: str) -> None:
        if (job := self._find(owner, job_id)) and job.state is RUNNING:
            self._db.execute("UPDATE jobs SET stop_requested = 1 WHERE id = ?", (job_id,))

    def list_jobs(
        self, owner: str, credential: str | None, before: int | None, count: int
    ) -> list[Record]:
        listed: list[Record] = []
        while len(listed) < count:
            page = self._select(
                """INDEXED BY listed WHERE owner = :owner AND state != 'expired'
                AND position < :before AND coalesce(credential = :credential, 1)
                ORDER BY position DESC LIMIT :count""",
                owner=owner,
                credential=credential,
                before=1 << 62 if before is None else before,
                count=count - len(listed),
            )
            if not page:
                break
            before = page[-1].position
            listed += [
                self._seen(job) for job in page if self._settle(job) and job.state is not EXPIRED
            ]
        return listed

    def owners(self, prefix: str) -> list[str]:
        """Hops from owner to owner in the index, past all their jobs."""
        query = (
            "SELECT min(owner) FROM jobs INDEXED BY listed WHERE owner > ? AND state != 'expired'"
        )
        owners = [prefix]
        while (owner := self._db.execute(query, owners[-1:]).fetchall()[0][0] or "").startswith(
            prefix
        ):
            owners.append(owner)
        return owners[1:]

    def _find_earlier(self, owner: str, request: Record) -> Record | None:
        if job := self._find(owner, request.id):
            return job
        if request.key:
            jobs = self._select(
                "WHERE owner = :owner AND key = :key AND key != ''", owner=owner, key=request.key
            )
            return jobs[0] if jobs and self._settle(jobs[0]) else None
        if twin_of(request):
            for job in self._select(
                """INDEXED BY running WHERE owner = :owner AND kind = :kind AND state = 'running'
                AND fingerprint = :fingerprint AND credential = :credential""",
                owner=owner,
                kind=request.kind,
                fingerprint=request.fingerprint,
                credential=request.credential,
            ):
                if self._settle(job) and job.state is RUNNING:
                    return job
        return None

    def _count_running(self, owner: str, kind: str) -> int:
        query = """SELECT count(*) FROM jobs INDEXED BY running
            WHERE owner = ? AND kind = ? AND state = 'running'"""
        count: int = self._db.execute(query, (owner, kind)).fetchall()[0][0]
        return count

    def _seen(self, job: Record) -> Record:
        seen = job.seen_at(self._now, self._lease_now)
        seen.account = job.account.partition("\n")[2]
        return seen

    def _use(self, job: Record) -> Found:
        if job.state is RUNNING or job.state is EXPIRED:
            return self._seen(job), None
        if self._writes and self._terms.allowance.refresh_on_use:
            # The most recent answer is left alone, so polling it again costs no fsync.
            self._db.execute(
                f"""UPDATE jobs SET used = {_NEXT_USE}
                WHERE position = :position AND used < {_NEXT_USE} - 1""",
                {"owner": job.account, "position": job.position},
            )
        rows = self._db.execute(
            "SELECT answer FROM answers WHERE position = ?", (job.position,)
        ).fetchall()
        return self._seen(job), rows[0][0] if rows else None
