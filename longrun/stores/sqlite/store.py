"""The store protocol over two SQLite files: one for jobs, and one beside it for limits."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from longrun.core.caller import digest
from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.core.record import Record
from longrun.core.token_bucket import Decision, Rate
from longrun.runtime.base import Runtime
from longrun.runtime.chore import Chore
from longrun.stores.answers import read_answer, write_answer
from longrun.stores.lanes import Lanes
from longrun.stores.protocol import LIMIT_PATIENCE, Refusal, Terms
from longrun.stores.sqlite import limits
from longrun.stores.sqlite.database import CannotWrite, Database, Step
from longrun.stores.sqlite.jobs import Found, JobTable
from longrun.stores.sqlite.schema import JOBS, LIMITS
from longrun.stores.sqlite.watcher import Watcher

T = TypeVar("T")

_SWEEP_JOBS_EVERY = 5.0
_SWEEP_BUCKETS_EVERY = 30.0
_JOBS_PER_SWEEP = 200
_BUCKETS_PER_SWEEP = 2000
_PAUSE_BETWEEN_SWEEPS = 0.003  # Longer than a waiting writer sleeps.


class SQLiteStore:
    """Jobs and limits for all the processes of one host. The file must be on a local disk.

    Args:
        create: Whether to make the file, on first use, if it does not exist.
    """

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        if os.fspath(path) in ("", ":memory:") or "\0" in os.fspath(path):
            raise StoreMisconfigured(
                "a SQLite store needs a file's name; for no file, use memory://"
            )
        # Resolved now, since a server may change its folder later.
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        folder = self.path.parent
        if not os.path.isdir(folder):
            raise StoreMisconfigured(f"the folder of {self.path} does not exist: create {folder}")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise StoreMisconfigured(
                f"the folder {folder} cannot be written: check its permissions"
            )
        if os.path.isdir(self.path):
            raise StoreMisconfigured(f"{self.path} is a folder: name a file in it")
        exists = os.path.exists(self.path)
        if exists:
            Database(self.path, JOBS, LIMIT_PATIENCE).inspect()
        if not create and not (exists and self.path.stat().st_size):
            raise StoreMisconfigured(f"there is no store at {self.path}: check the path")

    def open(self, terms: Terms) -> "SQLiteSession":
        return SQLiteSession(self.path, terms)


class SQLiteSession:
    def __init__(self, path: Path, terms: Terms) -> None:
        self._terms = terms
        self._clock = terms.clock
        self._prefix = f"{terms.namespace}\n"
        self._jobs_file = jobs_file = Database(path, JOBS, terms.patience)
        self._limits_file = limits_file = Database(Path(f"{path}-limits"), LIMITS, LIMIT_PATIENCE)
        self._job_lanes: Lanes[Step] = Lanes(lambda: jobs_file, terms.patience)
        self._limit_lanes: Lanes[Step] = Lanes(lambda: limits_file, LIMIT_PATIENCE)
        self._watcher = Watcher(Database(path, JOBS, terms.patience), terms.clock.real)
        self._job_sweeper = Chore(terms.clock.waits, _SWEEP_JOBS_EVERY, self._sweep_jobs)
        self._bucket_sweeper = Chore(terms.clock.waits, _SWEEP_BUCKETS_EVERY, self._sweep_buckets)

    async def check(self, runtime: Runtime) -> None:
        await self._write(runtime, lambda table: None)

    async def claim(
        self, runtime: Runtime, job: Record, max_running: int, may_start: bool
    ) -> Record | Refusal:
        owner = self._prefix + job.account
        if not self._job_sweeper.scheduled:
            self._job_sweeper.schedule()
        found = await self._look(
            runtime, lambda table: table.claim(owner, job, max_running, may_start)
        )
        return found if isinstance(found, Refusal) else await self._with_answer(runtime, found)

    async def withdraw(self, runtime: Runtime, job: Record) -> None:
        await self._write(runtime, lambda table: table.withdraw(self._prefix + job.account, job.id))

    async def renew(
        self, runtime: Runtime, jobs: Sequence[Record], lease: float
    ) -> Collection[str]:
        return await self._write(runtime, lambda table: table.renew(jobs, lease))

    async def finish(self, runtime: Runtime, job: Record, frees_key: bool) -> int | None:
        async def put_chunk(number: int, chunk: bytes) -> None:
            await self._write(runtime, lambda table: table.put_chunk(job.id, number, chunk))

        owner, size = self._prefix + job.account, 0 if job.answer is None else len(job.answer.body)
        answer = await write_answer(runtime, job.answer, put_chunk)
        return await self._write(
            runtime, lambda table: table.finish(owner, job, answer, size, frees_key)
        )

    async def read(self, runtime: Runtime, account: str, job_id: str) -> Record | None:
        found = await self._look(runtime, lambda table: table.read(self._prefix + account, job_id))
        return None if found is None else await self._with_answer(runtime, found)

    async def request_stop(self, runtime: Runtime, account: str, job_id: str) -> None:
        await self._write(runtime, lambda table: table.request_stop(self._prefix + account, job_id))

    async def list_jobs(
        self, runtime: Runtime, account: str, credential: str | None, before: int | None, count: int
    ) -> list[Record]:
        owner = self._prefix + account
        return await self._look(
            runtime, lambda table: table.list_jobs(owner, credential, before, count)
        )

    async def accounts(self, runtime: Runtime) -> list[str]:
        owners = await self._read_only(runtime, lambda table: table.owners(self._prefix))
        return sorted(owner.removeprefix(self._prefix) for owner in owners)

    def watch(self, job_id: str, wake: Callable[[], object]) -> None:
        self._watcher.watch(job_id, wake)

    def unwatch(self, job_id: str, wake: Callable[[], object]) -> None:
        self._watcher.watchers.remove(job_id, wake)

    async def take(
        self, runtime: Runtime, limit: str, subject: str, rate: Rate, cost: int
    ) -> Decision:
        if not self._bucket_sweeper.scheduled:
            self._bucket_sweeper.schedule()
        name = digest(f"{self._prefix}{limit}\n{subject}")
        decision: Decision = await self._limit_lanes.send(
            runtime, partial(limits.take, name, rate, cost, self._clock)
        )
        return decision

    async def hold_slot(self, runtime: Runtime, pool: str, holder: str, slots: int) -> bool:
        step = partial(
            limits.hold_slot, self._prefix + pool, holder, slots, self._terms.lease, self._clock
        )
        return bool(await self._limit_lanes.send(runtime, step))

    async def renew_slots(
        self, runtime: Runtime, held: Sequence[tuple[str, str]], lease: float
    ) -> None:
        held = [(self._prefix + pool, holder) for pool, holder in held]
        await self._limit_lanes.send(runtime, partial(limits.renew_slots, held, lease, self._clock))

    async def release_slot(self, runtime: Runtime, pool: str, holder: str) -> None:
        await self._limit_lanes.send(
            runtime, partial(limits.release_slot, self._prefix + pool, holder)
        )

    def close(self) -> None:
        for part in (self._job_sweeper, self._bucket_sweeper):
            part.cancel()
        self._watcher.close()
        self._jobs_file.close()
        self._limits_file.close()

    async def _write(self, runtime: Runtime, step: Callable[[JobTable], T]) -> T:
        reply: T = await self._job_lanes.send(runtime, lambda db: step(JobTable(db, self._terms)))
        return reply

    async def _read_only(self, runtime: Runtime, step: Callable[[JobTable], T]) -> T:
        steps: list[Step] = [lambda db: step(JobTable(db, self._terms, writes=False))]
        reply: T = (await runtime.call(self._jobs_file.transact, steps, "BEGIN"))[0]
        return reply

    async def _look(self, runtime: Runtime, step: Callable[[JobTable], T]) -> T:
        """A step that can do without its writes, so that a full disk still gives its answers."""
        try:
            return await self._write(runtime, step)
        except CannotWrite as error:
            reply = await self._read_only(runtime, step)
            if isinstance(reply, Refusal):
                raise error
            return reply

    async def _with_answer(self, runtime: Runtime, found: Found) -> Record:
        job, stored = found

        async def get_chunk(number: int) -> bytes | None:
            return await self._read_only(runtime, lambda table: table.get_chunk(job.id, number))

        if stored is not None:
            await read_answer(runtime, job, stored, get_chunk)
        return job

    def _sweep_jobs(self) -> bool:
        try:
            while self._jobs_file.transact(
                [lambda db: JobTable(db, self._terms).sweep(_JOBS_PER_SWEEP)]
            )[0]:
                time.sleep(_PAUSE_BETWEEN_SWEEPS)
        except StoreUnavailable:  # Requests report that, and the next sweep catches up.
            pass
        return True

    def _sweep_buckets(self) -> bool:
        sweep_after = partial(limits.sweep_buckets, _BUCKETS_PER_SWEEP, self._clock)
        last, any_seen = "", False
        try:
            while last := self._limits_file.transact([partial(sweep_after, last)])[0]:
                any_seen = True
                time.sleep(_PAUSE_BETWEEN_SWEEPS)
        except StoreUnavailable:
            return True
        return any_seen
