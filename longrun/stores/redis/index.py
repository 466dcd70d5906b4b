"""Writes the index over all accounts, which `lua/index.lua` describes.

On a cluster no account's script can reach it. So it is written behind the jobs' backs, in batches,
and a search makes up for what was missed.
"""

from collections.abc import Awaitable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from longrun.core.caller import digest
from longrun.core.claim import Claim
from longrun.core.errors import StoreUnavailable
from longrun.core.idempotency import key_as_sent
from longrun.core.job_state import EXPIRED, RUNNING
from longrun.core.stored_job import Snapshot
from longrun.runtime.base import Runtime
from longrun.runtime.chore import Chore
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.threads import THREADS, run_blocking
from longrun.stores.protocol import Terms
from longrun.stores.redis.records import Record, decode_record, record_of
from longrun.stores.redis.servers import Servers, never

_WRITE_AFTER = 0.1
_BATCH = 200

name_of_kind = lru_cache(maxsize=1024)(digest)


def number_of(hex_digits: str) -> str:
    """As many bits as a score holds exactly."""
    return str(int(hex_digits[:13], 16))


def microseconds(seconds: float) -> str:
    return str(round(min(seconds, 9e9) * 1e6))


class Index:
    def __init__(self, servers: Servers, terms: Terms) -> None:
        self._servers = servers
        self._keys = [f"{servers.root}{{/}}index:"]  # No account's tag has a slash.
        self._lease = terms.lease
        self._writer = Chore(terms.clock.real, _WRITE_AFTER, self._write)
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        # By id or by record: a claim that runs, or an account, its record and whether that is kept.
        self._unwritten: dict[str | bytes, Claim | tuple[str, bytes, bool]] = {}

    def note_running(self, claim: Claim) -> None:
        self._unwritten[claim.id] = claim
        if not self._writer.scheduled:
            self._write_soon()

    def note_renewal(self, claim: Claim) -> None:
        if claim.id not in self._unwritten:  # Its end may have overtaken this.
            self.note_running(claim)

    def note_end(self, claim: Claim, record: bytes, evicted: Sequence[bytes]) -> None:
        self._unwritten[claim.id] = (claim.account, record, True)
        for it in filter(None, evicted):
            self._unwritten[it] = (claim.account, it, False)
        if not self._writer.scheduled:
            self._write_soon()

    def ask(self, runtime: Runtime, *step: object) -> Awaitable[Any]:
        return self._servers.run(runtime, "index", (self._keys, step), must_last=never)

    async def flush(self, runtime: Runtime) -> None:
        entries = []
        for name in list(self._unwritten):
            match self._unwritten.pop(name, None):
                case Claim() as claim:
                    entries.append(self._entry(claim.account, record_of(claim), True))
                case (account, record, is_kept):
                    entries.append(self._entry(account, decode_record(record), is_kept))
        await self._file(runtime, entries)

    async def file(self, runtime: Runtime, jobs: Sequence[Snapshot]) -> int:
        """Enter jobs as they were read, and say how many of the ended ones were missing."""
        entries = []
        for job in jobs:
            record = record_of(job.claim)
            record.state, record.started_at = job.state, job.started_at
            record.ended_at = job.started_at + job.elapsed
            entries.append(self._entry(job.claim.account, record, job.state is not EXPIRED))
        return await self._file(runtime, entries)

    def close(self) -> None:
        self._writer.cancel()
        self._write()

    def _entry(self, account: str, it: Record, is_kept: bool) -> tuple[object, ...]:
        key = it.key and number_of(digest(key_as_sent(it.key)))
        alive_for = self._lease + it.resume_within if it.state is RUNNING else 0
        return (
            it.id + account, number_of(it.id), key, it.keep, it.remember, alive_for,
            f"{it.state}:{name_of_kind(it.kind)}", microseconds(it.started_at), it.ended_at,
            is_kept,
        )  # fmt: skip

    async def _file(self, runtime: Runtime, entries: Sequence[object]) -> int:
        starts = range(0, len(entries), _BATCH)
        return sum([await self.ask(runtime, "file", entries[at : at + _BATCH]) for at in starts])

    def _write_soon(self) -> None:
        with suppress(RuntimeError):  # No thread can be had. The next note tries again.
            self._writer.schedule()

    def _write(self) -> bool:
        with suppress(StoreUnavailable):  # The steps that matter report an outage.
            run_blocking(self.flush(THREADS))
        return False
