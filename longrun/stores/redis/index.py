"""Writes the index over all accounts, which `lua/index.lua` describes.

On a cluster no account's script can reach it. So it is written behind the jobs' backs, in batches,
and a search makes up for what was missed.
"""

from collections.abc import Awaitable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from longrun.core.claim import Claim
from longrun.core.errors import StoreUnavailable
from longrun.core.job_state import RUNNING
from longrun.core.stored_job import Snapshot
from longrun.runtime.base import Runtime
from longrun.runtime.chore import Chore
from longrun.runtime.exit import call_at_exit
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.threads import THREADS, run_blocking
from longrun.runtime.timers import REAL_TIMERS
from longrun.stores.protocol import Terms
from longrun.stores.redis.records import Record, decode_record, record_of
from longrun.stores.redis.servers import Servers, never
from longrun.stores.redis.shelves import Shelving

_WRITE_AFTER = 0.1
_BATCH = 500
_MOST_UNWRITTEN = 20_000  # In a cluster, jobs go on while the index's server is away.

_Ended = tuple[str, Record, Sequence[bytes]]  # Its account, itself, and the jobs that it evicted.


class Index:
    def __init__(self, servers: Servers, terms: Terms) -> None:
        self._servers = servers
        self._keys = [f"{servers.root}{{/}}index:"]  # No account's tag has a slash.
        self._lease = terms.lease
        self._writer = Chore(terms.clock.real, _WRITE_AFTER, self._write)
        reset_now_and_after_forks(self)
        if terms.clock.real is REAL_TIMERS:
            call_at_exit(self._write_at_exit)

    def reset(self) -> None:
        self._unwritten: dict[str, Claim | _Ended] = {}

    def note_running(self, claim: Claim) -> None:
        self._unwritten[claim.id] = claim
        if not self._writer.scheduled:
            self._write_soon()

    def note_renewal(self, claim: Claim) -> None:
        if claim.id not in self._unwritten:  # Its end may have overtaken this.
            self.note_running(claim)

    def note_end(self, claim: Claim, record: bytes, evicted: Sequence[bytes]) -> None:
        self._unwritten[claim.id] = (claim.account, decode_record(record), evicted)
        if not self._writer.scheduled:
            self._write_soon()

    def ask(self, runtime: Runtime, *step: object) -> Awaitable[Any]:
        return self._servers.run(runtime, "index", (self._keys, step), must_last=never)

    async def flush(self, runtime: Runtime) -> None:
        unwritten, ids = self._unwritten, list(self._unwritten)
        for start in range(0, len(ids), _BATCH):
            some = {
                it: job for it in ids[start : start + _BATCH] if (job := unwritten.pop(it, None))
            }
            try:
                await self._enter(runtime, some.values())
            except StoreUnavailable:
                for job_id, job in some.items():  # They go with the next.
                    unwritten.setdefault(job_id, job)
                if len(unwritten) > _MOST_UNWRITTEN:
                    unwritten.clear()
                raise

    async def file(self, runtime: Runtime, jobs: Sequence[Snapshot]) -> int:
        """Enter jobs as they were read, and say how many were missing."""
        noted = [it.claim if it.state is RUNNING else _ended(it) for it in jobs]
        starts = range(0, len(noted), _BATCH)
        return sum([await self._enter(runtime, noted[at : at + _BATCH]) for at in starts])

    async def drop(self, runtime: Runtime, places: Sequence[tuple[str, str]]) -> None:
        for start in range(0, len(places), _BATCH):
            shelving = Shelving()
            for shelf, entry in places[start : start + _BATCH]:
                shelving.remove(shelf, entry)
            await self.ask(runtime, *shelving.step())

    def close(self) -> None:
        self._writer.cancel()
        self._write()

    async def _enter(self, runtime: Runtime, jobs: Iterable[Claim | _Ended]) -> int:
        shelving, now = Shelving(), 0
        for job in jobs:
            if isinstance(job, Claim):
                now = now or await self.ask(runtime, "now")
                shelving.add_running(job, now + self._lease)
            else:
                account, record, evicted = job
                shelving.add_ended(account, record)
                for packed in filter(None, evicted):
                    shelving.remove_evicted(account, decode_record(packed))
        return int(await self.ask(runtime, *shelving.step()))

    def _write_soon(self) -> None:
        with suppress(RuntimeError):  # No thread can be had. The next note tries again.
            self._writer.schedule()

    def _write_at_exit(self, began: float) -> None:
        self._write()

    def _write(self) -> bool:
        with suppress(StoreUnavailable):  # The steps that matter report an outage.
            run_blocking(self.flush(THREADS))
        return False


def _ended(job: Snapshot) -> _Ended:
    record = record_of(job.claim)
    record.state, record.started_at = job.state, job.started_at
    record.ended_at = job.started_at + job.elapsed
    return job.claim.account, record, ()
