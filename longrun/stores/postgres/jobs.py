"""The steps for jobs. Each calls the function of its name in sql/jobs.sql."""

from collections.abc import Awaitable, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

from msgspec.json import Decoder

from longrun.core.claim import WITHDRAWN_FOR, Admission, Claim
from longrun.core.errors import StoreUnavailable
from longrun.core.job_state import EXPIRED, TRANSITIONS, State
from longrun.core.outcome import Blob, Outcome
from longrun.core.query import Query
from longrun.core.stored_job import Snapshot, Verdict
from longrun.runtime.base import Runtime
from longrun.stores.answers import note_number, pack_answer, piece_number
from longrun.stores.postgres.database import Link
from longrun.stores.postgres.rows import Row, claim_columns
from longrun.stores.postgres.wire import (
    LARGEST,
    Reply,
    Step,
    account_lock,
    digest,
    escape,
    key_ref_of,
    start_of_key_ref,
    unescape,
)
from longrun.stores.protocol import Renewal, Terms, Wake

_STATES_BEFORE = {
    state: [before for before, after in TRANSITIONS.items() if state in after] for state in State
}

_claimed = Decoder[Row | Admission](Row | Admission).decode
_finished = Decoder[int | Verdict](int | Verdict).decode
_row = Decoder[Row | None](Row | None).decode
_rows = Decoder(list[Row]).decode
_rows_with_origins = Decoder(list[tuple[Row, str]]).decode
_verdict = Decoder(Verdict).decode
_verdicts = Decoder(list[Verdict | None]).decode
_sizes = Decoder(list[int]).decode
_names = Decoder(list[str]).decode
_truth = Decoder(bool).decode


class PostgresJobs:
    """`JobSteps` and `News`."""

    def __init__(self, link: Link, terms: Terms) -> None:
        self._link = link
        self._listener = link.database.listener
        self._namespace = terms.namespace
        self._lease = terms.lease
        self._refresh_on_use = terms.allowance.refresh_on_use
        self._allowed = (min(terms.allowance.answers, LARGEST), min(terms.allowance.size, LARGEST))

    def watch(self, job_id: str, wake: Wake) -> None:
        self._link.open()
        self._listener.watch(digest(self._namespace, job_id), wake)

    def unwatch(self, job_id: str, wake: Wake) -> None:
        self._listener.watchers.unwatch(digest(self._namespace, job_id), wake)

    async def check(self, runtime: Runtime) -> None:
        await self.lapsed(runtime, 0)  # Any step tries the role's rights.

    async def claim(
        self,
        runtime: Runtime,
        claim: Claim,
        max_running: int,
        has_room: bool,
        request: bytes = b"",
        attempt: int = 1,
    ) -> Snapshot | Admission:
        if not self._link.sweeper.scheduled:
            self._link.sweeper.schedule()
        key_ref = key_ref_of(self._namespace, claim.account, claim.key) if claim.key else None
        terms = (self._lease, min(max_running, LARGEST), has_room, self._refresh_on_use)
        arguments = (key_ref, *claim_columns(claim), *terms, attempt, escape(claim.origin))
        reply = await self._on_job(runtime, "claim", claim.account, claim.id, arguments, request)
        found = _claimed(reply.value)
        return await self._found(runtime, found, reply) if isinstance(found, Row) else found

    async def withdraw(self, runtime: Runtime, claim: Claim) -> None:
        await self._on_job(runtime, "withdraw", claim.account, claim.id, (WITHDRAWN_FOR,))

    async def renew(
        self, runtime: Runtime, renewals: Sequence[Renewal], lease: float
    ) -> list[Verdict]:
        name = self._namespace
        rows = [
            (
                digest(name, it.claim.account),
                digest(name, it.claim.id),
                it.attempt,
                it.progress.hex(),
            )
            for it in renewals
        ]
        link = self._link
        reply = await link.send(runtime, link.upkeep, Step("renew", (rows, lease, False)))
        verdicts = _verdicts(reply.value)
        late: list[Verdict | None] = []
        if left := [row for row, it in zip(rows, verdicts, strict=True) if it is None]:
            step = Step("renew", (left, lease, True), [account_lock(row[0]) for row in left])
            with suppress(StoreUnavailable):  # The others' verdicts must still arrive.
                late = _verdicts((await link.send(runtime, link.jobs, step)).value)
        rest = iter(late)
        return [it or next(rest, None) or Verdict.GO_ON for it in verdicts]

    async def finish(
        self, runtime: Runtime, claim: Claim, attempt: int, outcome: Outcome
    ) -> int | Verdict:
        answer = outcome.answer
        arguments = (
            attempt,
            outcome.state,
            _STATES_BEFORE[outcome.state],
            outcome.frees_key,
            outcome.progress.hex(),
            0 if answer is None else len(answer.body),
            outcome.erases(),
            *self._allowed,
            self._lease,
            *((note_number(attempt), outcome.note.hex()) if outcome.note else ()),
        )
        data = pack_answer(answer)
        reply = await self._on_job(runtime, "finish", claim.account, claim.id, arguments, data)
        return _finished(reply.value)

    async def read(self, runtime: Runtime, account: str, job_id: str) -> Snapshot | None:
        watched = self._listener.watchers.by_job
        is_watched = bool(watched) and digest(self._namespace, job_id) in watched
        arguments = (is_watched, self._refresh_on_use)
        reply = await self._on_job(runtime, "read", account, job_id, arguments)
        row = _row(reply.value)
        return None if row is None else await self._found(runtime, row, reply)

    async def request_stop(self, runtime: Runtime, account: str, job_id: str) -> None:
        await self._on_job(runtime, "request_stop", account, job_id, ())

    async def abandon(self, runtime: Runtime, claim: Claim, attempt: int, note: bytes) -> None:
        arguments = (attempt, note_number(attempt + 1))
        await self._on_job(runtime, "abandon", claim.account, claim.id, arguments, note)

    async def append(
        self,
        runtime: Runtime,
        claim: Claim,
        attempt: int,
        blob: Blob,
        offset: int,
        pieces: Sequence[bytes],
    ) -> Verdict:
        arguments = (attempt, piece_number(blob, offset), [len(piece) for piece in pieces])
        data = b"".join(pieces)
        reply = await self._on_job(runtime, "append", claim.account, claim.id, arguments, data)
        return _verdict(reply.value)

    async def read_blob(
        self, runtime: Runtime, claim: Claim, blob: Blob, offset: int, most: int
    ) -> list[bytes]:
        arguments = (piece_number(blob, offset), min(most, (1 << 32) - offset))
        reply = await self._on_job(runtime, "read_blob", claim.account, claim.id, arguments)
        data, ends = reply.data or b"", accumulate(_sizes(reply.value), initial=0)
        return [data[start:end] for start, end in pairwise(ends)]

    async def lapsed(self, runtime: Runtime, most: int, after: str = "") -> list[Snapshot]:
        return await self._snapshots(runtime, Step("lapsed", (min(most, LARGEST), after)))

    async def take_over(
        self, runtime: Runtime, claim: Claim, attempt: int, taker: str, max_running: int = 0
    ) -> bool:
        arguments = (attempt, escape(taker), self._lease, min(max_running, LARGEST))
        reply = await self._on_job(runtime, "take_over", claim.account, claim.id, arguments)
        return _truth(reply.value)

    async def put_off_end(
        self, runtime: Runtime, job: Snapshot, seconds: float | None, if_due: bool = False
    ) -> bool:
        claim, arguments = job.claim, (job.attempt, job.state, seconds, if_due)
        reply = await self._on_job(runtime, "put_off_end", claim.account, claim.id, arguments)
        return _truth(reply.value)

    async def list_jobs(
        self, runtime: Runtime, account: str, owner: str | None, before: int | None, count: int
    ) -> list[Snapshot]:
        ref = digest(self._namespace, account)
        arguments = (ref, owner, before and max(0, min(before, LARGEST)), min(count, LARGEST))
        return await self._snapshots(runtime, Step("list_jobs", arguments, [account_lock(ref)]))

    async def search(self, runtime: Runtime, query: Query, count: int) -> list[Snapshot]:
        ref, account = (
            digest(self._namespace, it) if it else None for it in (query.id, query.account)
        )
        states = [it for it in query.states if it is not EXPIRED or query.key]
        arguments = (
            ref, escape(query.key), start_of_key_ref(query.key), account, escape(query.kind),
            states, query.since, min(query.before[0], LARGEST), query.before[1], count,
        )  # fmt: skip
        reply = await self._link.send(runtime, self._link.upkeep, Step("search", arguments))
        rows = _rows_with_origins(reply.value)
        return query.pick((row.snapshot(reply, origin) for row, origin in rows), count)

    async def accounts(self, runtime: Runtime) -> list[str]:
        return await self._sorted_names(runtime, Step("accounts"))

    async def namespaces(self, runtime: Runtime) -> list[str]:
        return await self._sorted_names(runtime, Step("namespaces"))

    def _on_job(
        self,
        runtime: Runtime,
        name: str,
        account: str,
        job_id: str,
        arguments: tuple[object, ...],
        data: bytes = b"",
    ) -> Awaitable[Reply]:
        account, ref = digest(self._namespace, account), digest(self._namespace, job_id)
        step = Step(name, (account, ref, *arguments), (account_lock(account),), data)
        return self._link.send(runtime, self._link.jobs, step)

    async def _found(self, runtime: Runtime, row: Row, reply: Reply) -> Snapshot:
        if row.is_in_doubt:  # Only a client learns that the standby has confirmed its trip.
            account, arguments = unescape(row.account), (row.attempt, row.state)
            with suppress(StoreUnavailable):  # The next reader then confirms it again.
                await self._on_job(runtime, "clear_doubt", account, row.id, arguments)
        return row.snapshot(reply)

    async def _snapshots(self, runtime: Runtime, step: Step) -> list[Snapshot]:
        reply = await self._link.send(runtime, self._link.jobs, step)
        return [row.snapshot(reply) for row in _rows(reply.value)]

    async def _sorted_names(self, runtime: Runtime, step: Step) -> list[str]:
        reply = await self._link.send(runtime, self._link.jobs, step)
        return sorted(map(unescape, _names(reply.value)))
