"""The steps for jobs. Each is one script, on the keys of one account."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote, unquote

from longrun.core.claim import WITHDRAWN_FOR, Admission, Claim
from longrun.core.errors import ResultTooLarge, StoreUnavailable
from longrun.core.job_state import RUNNING
from longrun.core.outcome import Blob, Outcome
from longrun.core.query import Query
from longrun.core.stored_job import Snapshot, Verdict
from longrun.runtime.base import Runtime
from longrun.stores.answers import note_number, pack_answer, piece_number
from longrun.stores.protocol import Renewal, Terms
from longrun.stores.redis.index import Index
from longrun.stores.redis.records import job_of, record_of, snapshot_of
from longrun.stores.redis.refusals import OutOfMemory
from longrun.stores.redis.replicas import Unconfirmed
from longrun.stores.redis.search import RedisSearch
from longrun.stores.redis.servers import Call, Servers, always, never
from longrun.stores.watchers import Watchers

_STILL_RUNS = (b"go_on", b"stop")  # Renewing an ended job must not hide that it owes its end.
_LOOKS_PER_TRIP = 200
_hash_tag = lru_cache(maxsize=4096)(partial(quote, safe=""))


def _names_a_job(reply: object) -> bool:
    return reply == b"started" or isinstance(reply, list)


def _brings_an_answer(reply: list[bytes | None] | None) -> bool:
    return reply is not None and reply[1] is not None


class RedisJobs:
    """On a cluster, no account's script can reach the set of jobs that may be left undone.

    So a job enters it before its claim, and leaves when `lapsed` finds nothing left to do.
    """

    def __init__(self, servers: Servers, watchers: Watchers, terms: Terms) -> None:
        self._servers = servers
        self._watchers = watchers
        self._lease, self._allowance = terms.lease, terms.allowance
        self._resumable = [f"{servers.root}resumable"]
        self.index = Index(servers, terms)
        self._searcher = RedisSearch(servers, self.index, self._under)

    async def check(self, runtime: Runtime) -> None:
        for address in await self._servers.primaries(runtime):
            await self._servers.ask(runtime, address, "TIME")  # Each new connection is judged.

    async def claim(
        self,
        runtime: Runtime,
        claim: Claim,
        max_running: int,
        has_room: bool,
        request: bytes = b"",
        attempt: int = 1,
    ) -> Snapshot | Admission:
        if claim.resume_within or claim.has_on_end:
            await self._servers.run(runtime, "leases", self._leasing("add", claim, self._lease))
        terms = (max_running, has_room, self._lease, self._allowance.refresh_on_use)
        call = self._under(claim.account), (record_of(claim, attempt), *terms)
        raw = (claim.origin.encode(), request) if request else (claim.origin.encode(),)
        try:
            reply = await self._servers.run(
                runtime, "jobs/claim", call, *raw, must_last=_names_a_job
            )
        except OutOfMemory:
            return Admission.NO_ROOM
        except Unconfirmed:  # Frees its key and slot now. The engine's withdrawal is what lasts.
            step = (claim.id, WITHDRAWN_FOR)
            with suppress(StoreUnavailable):
                await self._run(runtime, "withdraw", claim.account, *step, must_last=never)
            raise
        if reply == b"started":
            self.index.note_running(claim)
        if isinstance(reply, bytes):
            return Admission(reply.decode())
        return snapshot_of(claim.account, *reply)

    async def withdraw(self, runtime: Runtime, claim: Claim) -> None:
        await self._run(runtime, "withdraw", claim.account, claim.id, WITHDRAWN_FOR)

    async def renew(
        self, runtime: Runtime, renewals: Sequence[Renewal], lease: float
    ) -> list[Verdict]:
        calls = [
            (self._under(it.claim.account), (it.claim.id, it.attempt, it.progress.decode(), lease))
            for it in renewals
        ]
        replies = await self._servers.run_all(runtime, "jobs/renew", calls)
        renewed = [
            self._leasing("put", it.claim, lease)
            for it, reply in zip(renewals, replies, strict=True)
            if (it.claim.resume_within or it.claim.has_on_end) and reply in _STILL_RUNS
        ]
        await self._servers.run_all(runtime, "leases", renewed)
        for it, reply in zip(renewals, replies, strict=True):
            if reply not in (b"lost", b"unknown"):
                self.index.note_renewal(it.claim)
        return [Verdict.GO_ON if it == b"ended" else Verdict(it.decode()) for it in replies]

    async def finish(
        self, runtime: Runtime, claim: Claim, attempt: int, outcome: Outcome
    ) -> int | Verdict:
        body = b"" if outcome.answer is None else outcome.answer.body
        step = (
            claim.id, attempt, outcome.state, outcome.progress.decode(), len(body),
            sum(1 << blob for blob in outcome.erases()), outcome.frees_key,
            self._allowance.answers, self._allowance.size, self._lease,
            bool(outcome.note) and note_number(attempt),
        )  # fmt: skip
        call, answer = (self._under(claim.account), step), pack_answer(outcome.answer)
        try:
            if claim.has_on_end:  # It has left that set if an earlier outcome was told.
                await self._servers.run(runtime, "leases", self._leasing("add", claim, self._lease))
            reply = await self._servers.run(runtime, "jobs/finish", call, answer, outcome.note)
        except StoreUnavailable as error:
            error.holds_answers = self._servers.replicas.were_seen
            raise
        if isinstance(reply, bytes):
            return Verdict(reply.decode())
        self.index.note_end(claim, reply[0], reply[1:])
        return len(reply) - 1

    async def read(self, runtime: Runtime, account: str, job_id: str) -> Snapshot | None:
        step = (job_id, True, self._allowance.refresh_on_use, job_id in self._watchers.by_job)
        reply = await self._run(runtime, "read", account, *step, must_last=_brings_an_answer)
        return None if reply is None else snapshot_of(account, *reply)

    async def request_stop(self, runtime: Runtime, account: str, job_id: str) -> None:
        await self._run(runtime, "request_stop", account, job_id)

    async def abandon(self, runtime: Runtime, claim: Claim, attempt: int, note: bytes) -> None:
        call = self._under(claim.account), (claim.id, attempt, note_number(attempt + 1))
        await self._servers.run(runtime, "jobs/abandon", call, note)
        if claim.has_on_end:
            await self._servers.run(runtime, "leases", self._leasing("put", claim, 0.0))

    async def append(
        self,
        runtime: Runtime,
        claim: Claim,
        attempt: int,
        blob: Blob,
        offset: int,
        pieces: Sequence[bytes],
    ) -> Verdict:
        step = (claim.id, attempt, piece_number(blob, offset), sum(map(len, pieces)))
        call = self._under(claim.account), step
        try:
            if reply := await self._servers.run(runtime, "jobs/append", call, *pieces):
                return Verdict(reply.decode())
        except OutOfMemory:
            pass
        except StoreUnavailable as error:
            error.holds_answers = self._servers.replicas.were_seen
            raise
        raise ResultTooLarge("Redis has too little memory left for this answer")

    async def read_blob(
        self, runtime: Runtime, claim: Claim, blob: Blob, offset: int, most: int
    ) -> list[bytes]:
        step = (claim.id, piece_number(blob, offset), most)
        return list(await self._run(runtime, "read_blob", claim.account, *step, must_last=never))

    async def lapsed(self, runtime: Runtime, most: int, after: str = "") -> list[Snapshot]:
        entries = await self._servers.run(
            runtime, "leases", (self._resumable, ["lapsed"]), must_last=never
        )
        unread = sorted(it for it in map(bytes.decode, entries) if it[:32] > after)
        jobs: list[Snapshot] = []
        while unread and len(jobs) < most:
            due, unread, done = unread[:_LOOKS_PER_TRIP], unread[_LOOKS_PER_TRIP:], []
            looks = [(self._under(entry[32:]), [entry[:32]]) for entry in due]
            replies = await self._servers.run_all(runtime, "jobs/read", looks)
            for entry, reply in zip(due, replies, strict=True):
                job, now, lease_now = job_of(entry[32:], reply[0]) if reply else (None, 0, 0)
                if job is None or (job.state is not RUNNING and job.end_due is None):
                    done.append((self._resumable, ("release", entry)))
                elif job.awaits_another_attempt(lease_now) or job.owes_its_end(now):
                    jobs.append(job.snapshot(now, lease_now))
            await self._servers.run_all(runtime, "leases", done)
        return jobs[:most]

    async def take_over(
        self, runtime: Runtime, claim: Claim, attempt: int, taker: str, max_running: int = 0
    ) -> bool:
        await self._servers.run(runtime, "leases", self._leasing("add", claim, self._lease))
        step = (claim.id, attempt, taker, self._lease, max_running)
        if is_taken := bool(await self._run(runtime, "take_over", claim.account, *step)):
            self.index.note_running(claim)
        return is_taken

    async def put_off_end(
        self, runtime: Runtime, job: Snapshot, seconds: float | None, if_due: bool = False
    ) -> bool:
        claim = job.claim
        step = (claim.id, job.attempt, job.state, -1 if seconds is None else seconds, if_due)
        if is_done := bool(await self._run(runtime, "put_off_end", claim.account, *step)):
            # No longer than a lease, within which a later outcome would fall due.
            unread_for = min(seconds or 0.0, self._lease)
            await self._servers.run(runtime, "leases", self._leasing("put", claim, unread_for))
        return is_done

    async def list_jobs(
        self, runtime: Runtime, account: str, owner: str | None, before: int | None, count: int
    ) -> list[Snapshot]:
        below = "+inf" if before is None else f"({before}"
        replies = await self._run(runtime, "list", account, below, count, owner, must_last=never)
        return [snapshot_of(account, *reply) for reply in replies]

    async def search(self, runtime: Runtime, query: Query, count: int) -> list[Snapshot]:
        return await self._searcher.search(runtime, query, count)

    async def accounts(self, runtime: Runtime) -> list[str]:
        found = await self._scan(runtime, self._servers.root + "{*}:listed")
        return sorted(unquote(start.partition("{")[2]) for start in found)

    async def namespaces(self, runtime: Runtime) -> list[str]:
        return sorted(
            {it.partition(":1:{")[0] for it in await self._scan(runtime, "*:1:{*}:job:*")}
        )

    async def _scan(self, runtime: Runtime, pattern: str) -> set[str]:
        """The keys that match, each cut off after its account."""
        found: set[str] = set()
        for address in await self._servers.primaries(runtime):
            cursor = None
            while cursor != b"0":
                scan = ("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 1000)
                cursor, keys = await self._servers.ask(runtime, address, *scan)
                found.update(key.partition(b"}")[0].decode(errors="replace") for key in keys)
        return found

    def _under(self, account: str) -> list[str]:
        """The start of an account's keys. The braces put them all in one slot of a cluster."""
        return [f"{self._servers.root}{{{_hash_tag(account)}}}:"]

    def _run(
        self,
        runtime: Runtime,
        name: str,
        account: str,
        *step: object,
        must_last: Callable[[Any], bool] = always,
    ) -> Awaitable[Any]:
        call = self._under(account), step
        return self._servers.run(runtime, f"jobs/{name}", call, must_last=must_last)

    def _leasing(self, action: str, claim: Claim, lease: float) -> Call:
        lasts = claim.resume_within + claim.has_on_end * (claim.keep + claim.remember)
        return self._resumable, (action, claim.id + claim.account, lease, lasts)
