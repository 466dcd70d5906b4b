"""The engine's one face: it decides whether a request starts a job, repeats one, or is refused."""

import logging
from collections.abc import Awaitable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from longrun.core.claim import STARTED, Admission, Claim
from longrun.core.errors import (
    AccountBusy,
    CapacityBusy,
    JobNotCancellable,
    KeyReused,
    ResultTooLarge,
    ServerBusy,
    StoreMisconfigured,
    StoreUnavailable,
)
from longrun.core.job_state import INTERRUPTED, RUNNING, State
from longrun.core.origin import with_pools
from longrun.core.outcome import Answer, Outcome
from longrun.core.policy import Capacity, Kind
from longrun.core.stored_job import Snapshot
from longrun.engine.bodies import download, with_whole_body
from longrun.engine.events import JobRepeated, Refused
from longrun.engine.inspecting.inspector import Inspector
from longrun.engine.leases import Leases
from longrun.engine.memos import Memos
from longrun.engine.outages import Backlog, OutageLog
from longrun.engine.pools import Pools
from longrun.engine.publisher import Publisher
from longrun.engine.resuming.attempts import Assignment, Attempts
from longrun.engine.resuming.endings import Endings
from longrun.engine.resuming.history import History
from longrun.engine.resuming.journal import Desk, Journal
from longrun.engine.resuming.requests import Brief, store_brief, stored_piece
from longrun.engine.resuming.scout import Scout
from longrun.engine.resuming.writer import WriteBehind
from longrun.engine.roster import Roster
from longrun.engine.run import Run, Work, threads_of_current_job
from longrun.engine.runner import Runner
from longrun.engine.settings import Settings
from longrun.engine.shutdown import Shutdown
from longrun.engine.tail import Tail
from longrun.engine.tokens import take_through_outages
from longrun.engine.waiter import Waiter
from longrun.runtime.base import Runtime
from longrun.runtime.exit import call_at_exit
from longrun.runtime.timers import REAL_TIMERS
from longrun.runtime.workers import WORKERS
from longrun.stores.protocol import Renewal, Slot, Store
from longrun.stores.split import SplitStore
from longrun.stores.urls import open_store

logger = logging.getLogger("longrun")

_RETRY_WHEN_ACCOUNT_FULL = 30
_RETRY_WHEN_SERVER_BUSY = 10


class Engine:
    """One process's share of a service: its jobs, slots and limits on one store."""

    def __init__(self, store: str | Store, settings: Settings) -> None:
        terms, emit = settings.terms, settings.emit
        store = open_store(store)
        open_session = partial(store.open, terms)
        session = self._session = open_session()
        outages = self._outages = OutageLog(terms.clock.real, emit)
        backlog = self._backlog = Backlog(terms.clock.real, outages)
        roster = self._roster = Roster(settings.max_jobs)
        pools = self._pools = Pools(session.slots, backlog, outages, emit)
        runner = self._runner = Runner(session, roster, pools, backlog, settings)
        waiter = self._waiter = Waiter(session, roster, terms.clock)
        self._leases = Leases(session, open_session, terms, roster, runner, pools, outages)
        behind = self._behind = WriteBehind(terms.clock.real, runner, outages)
        desk = self.desk = Desk(
            session.jobs, roster, runner, behind, backlog, outages, terms.clock.real, terms.lease,
            settings.max_result_bytes, session.is_shared, terms.clock.now,
        )  # fmt: skip
        self._endings = Endings(desk, terms.clock)
        self._attempts = Attempts(desk, pools, self._leases, terms.clock, self._start)
        self.scout = Scout(desk, self._attempts, self._endings)
        self._shutdown = Shutdown(roster, runner, waiter, backlog, self.scout, settings)
        self._store = session.jobs
        self._renew_soon = self._leases.renew_soon  # One for all runs, of which thousands may wait.
        self._split = store if isinstance(store, SplitStore) else None
        self._lease = terms.lease
        self._linger = self._drain = settings.drain
        if terms.clock.real is REAL_TIMERS:  # A simulation's clock has stopped by then.
            call_at_exit(self._shutdown.drain_at_exit)

        self.clock = terms.clock
        self.emit = emit
        self.largest_answer = settings.max_result_bytes
        self.is_shared = session.is_shared
        self.take = take_through_outages(session.buckets, terms.clock, outages)
        self.memos = Memos(store, terms, session.buckets)
        self.inspector = Inspector(session, roster, terms.clock)
        self.release = pools.release
        self.end = runner.end
        self.read = waiter.read
        self.wait_for_run = waiter.for_run
        self.wait_for_job = waiter.for_job
        self.with_head = waiter.with_head
        self.tail = partial(Tail, session, roster, waiter, outages)
        self.read_body = partial(download, session.jobs)
        self.with_whole_body = partial(with_whole_body, session.jobs)
        self.accounts = session.jobs.accounts
        self.namespaces = session.jobs.namespaces
        self.note_outage = outages.note
        self.drain_on_stop_signal = self._shutdown.listen
        self.drain_before_the_server = self._shutdown.go_first

    @property
    def is_open(self) -> bool:
        return self._roster.is_open

    async def submit(
        self,
        runtime: Runtime,
        claim: Claim,
        kind: Kind,
        work: Work,
        pools: Sequence[Capacity] = (),
        trace: Mapping[str, str] | None = None,
        brief: Brief | None = None,
    ) -> Run | Snapshot:
        """Start or resume a job and return its run, or return the earlier job that it repeats.

        Args:
            brief: Of a resumable job, and of no other.
        """
        if holder := self._roster.holder_of_key(claim):  # Whatever the store may have forgotten.
            holder.renew_soon()
            return self._repeat(claim, holder.snapshot())
        clock, has_room = self.clock, self._roster.has_room(claim.account)
        asked_at = clock.real.now()
        if pools:  # So that whoever abandons the job can free its slots.
            claim = replace(claim, origin=with_pools(claim.origin, [it.name for it in pools]))
        request = b"" if brief is None else await stored_piece(runtime, brief, claim.id, 0)
        try:
            found = await self._store.claim(runtime, claim, kind.max_running, has_room, request)
        except BaseException as error:
            if has_room and getattr(error, "may_have_landed", True):
                self._backlog.add(partial(self._store.withdraw, claim=claim))
            raise
        if found is not STARTED:
            if isinstance(found, Admission):
                raise self._refusal(found, kind)
            if found.claim.id != claim.id:
                found = self._repeat(claim, self._waiter.freshen(found))
                if brief is None:
                    return found
                return await self._reopen(
                    runtime, found, Assignment(kind, work, pools, trace), brief
                )

        slots: Sequence[Slot] = ()
        try:
            if pools:
                slots = await self.hold(runtime, pools, claim.id)
            if brief is not None and brief.pieces > 1:
                try:
                    await store_brief(runtime, self._store, claim, 1, brief, 1)
                except ResultTooLarge:
                    found = Admission.NO_ROOM
            if clock.real.now() - asked_at > self._lease / 2 and not await self._renew(
                runtime, claim
            ):
                found = Admission.NO_ROOM
            run = Run(runtime, claim, work, clock, self._renew_soon, clock.waits.now(), slots)
            if brief is not None:
                run.journal = Journal(self.desk, run, History(), asked_at)
            if found is not STARTED or not self._start(run, kind, work, trace):
                raise self._refusal(Admission.NO_ROOM, kind)
        except BaseException:
            try:
                await self._backlog.insist(runtime, partial(self._store.withdraw, claim=claim))
            finally:
                await self.release(runtime, slots)
            raise
        return run

    async def find_earlier(self, runtime: Runtime, claim: Claim) -> Snapshot | None:
        """The job that a request repeats. This never starts one."""
        if holder := self._roster.holder_of_key(claim):
            return self._repeat(claim, holder.snapshot())
        found = await self._store.claim(runtime, claim, 1, False)
        if isinstance(found, Admission):
            return None
        return self._repeat(claim, self._waiter.freshen(found))

    def begin_stream(self, run: Run, head: Answer, opening: bytes) -> Publisher:
        """From now on a job's answer can be read as it grows."""
        place = (self._store, self._outages, self.clock.real, run.runtime, run.claim, run.attempt)
        stream = Publisher(*place, run.stop, head)
        stream.feed.add(opening)
        if run.stop_as is None:
            stream.catch_up()
            run.begin_stream(stream)
        else:  # It may be on its way to another worker, which a stream would rule out.
            stream.close()
        return stream

    async def hold(
        self, runtime: Runtime, pools: Sequence[Capacity], holder: str = ""
    ) -> list[Slot]:
        """Take a slot in every pool, or raise `PoolBusy`. Give them back to `release`."""
        slots = await self._pools.hold(runtime, pools, holder)
        self._leases.keep_alive()
        return slots

    async def cancel(self, runtime: Runtime, job: Snapshot) -> None:
        claim = job.claim
        if not claim.cancellable:
            raise JobNotCancellable(f"Jobs of the kind '{claim.kind}' cannot be cancelled.")
        if run := self._roster.find(claim.id):
            run.stop(State.CANCELLED)
        if job.state is RUNNING and (run is None or claim.resume_within):  # It may yet move.
            await self._store.request_stop(runtime, claim.account, claim.id)

    async def list_jobs(
        self, runtime: Runtime, account: str, owner: str | None, before: int | None, count: int
    ) -> tuple[list[Snapshot], int | None]:
        """A page of jobs, newest first, and the `before` of the next page if there is one."""
        jobs = await self._store.list_jobs(runtime, account, owner, before, count + 1)
        page = [self._waiter.freshen(job) for job in jobs[:count]]
        return page, jobs[-2].position if len(jobs) > count else None

    async def open(self, runtime: Runtime, *, for_jobs: bool = True) -> None:
        """Begin what `close` ends. Raises if the store is set up wrongly, not if it is away."""
        self._shutdown.reopen()
        self._linger = 0.0  # A `close` will come before the event loop's end.
        if for_jobs:
            runtime.route_threads(threads_of_current_job)  # The app's own may then replace it.
            await self._check(self._store.check(runtime))
        if self._split is not None:
            await self._check(self._split.check_limits(runtime, self._session))

    async def _check(self, step: Awaitable[None]) -> None:
        try:
            await step
        except StoreMisconfigured:
            raise
        except StoreUnavailable as error:
            self.note_outage(error)

    async def close(self, runtime: Runtime, *, for_good: bool = True) -> None:
        """Drain, and let go of threads and connections."""
        await self._shutdown.drain(runtime)
        self._leases.close()
        await runtime.call(self._session.close)
        await runtime.call(self.memos.close)
        WORKERS.retire_idle()
        REAL_TIMERS.retire_if_idle()
        if not for_good:
            self._shutdown.reopen()

    def expect_no_close(self) -> None:
        self._linger = self._drain

    def play_dead(self, *, lapse: bool) -> None:
        """Drop all that this process holds, as its death would. For tests."""
        runs, active, slots = self._roster.leased(), self._roster.active(), self._pools.held()
        for part in (self._roster, self._pools, self._backlog, self._behind, self._endings):
            part.reset()
        if lapse:
            for run in runs:  # Or a renewal that is on its way would bring the lease back.
                run.note_hand_over()
            self._leases.renew(runs, slots, 0.0)
        for run in active:
            run.stop(INTERRUPTED, even_after_its_answer=True)
            if run.conclude(Outcome(INTERRUPTED)) and isinstance(run.journal, Journal):
                run.journal.play_dead()
            run.ended.set()

    def count_held(self) -> int:
        """The jobs, slots and unsent steps that it holds. For tests."""
        runs = len(self._roster.leased()) + len(self._roster.active())
        return runs + len(self._pools.held()) + len(self._backlog)

    def _start(self, run: Run, kind: Kind, work: Work, trace: Mapping[str, str] | None) -> bool:
        if not self._roster.add(run):
            return False
        if kind.on_end is not None:
            run.on_stored = partial(self._endings.tell_of_own, kind.on_end)
        try:
            self._leases.keep_alive()  # Only now, since renewals end at an empty roster.
            self._runner.start(run, kind, work, trace, self._linger)
        except RuntimeError:
            logger.exception("Job %s could not get a thread", run.claim.id)
            self._roster.note_stored(run)
            self._roster.note_returned(run)
            return False
        return True

    async def _renew(self, runtime: Runtime, claim: Claim) -> bool:
        """Nobody renews a job before it starts, so a blocked event loop may have let it lapse."""
        await self._store.renew(runtime, [Renewal(claim, 1, b"")], self._lease)
        found = await self._store.read(runtime, claim.account, claim.id)
        return found is not None and found.state is RUNNING and found.attempt == 1

    async def _reopen(
        self, runtime: Runtime, job: Snapshot, task: Assignment, brief: Brief
    ) -> Run | Snapshot:
        """Resume an interrupted job with the request that repeats it, if the rules allow."""
        claim = job.claim
        if not await self._attempts.may_reopen(runtime, job) or self._roster.find(claim.id):
            return job
        if not self._roster.has_room(claim.account):
            raise self._refusal(Admission.NO_ROOM, task.kind)
        try:
            if run := await self._attempts.take(runtime, job, task, brief):
                return run
        except ResultTooLarge:
            raise self._refusal(Admission.NO_ROOM, task.kind) from None
        latest = await self.read(runtime, claim.account, claim.id) or job
        if (latest.state, latest.attempt) == (INTERRUPTED, job.attempt):
            raise self._refusal(Admission.ACCOUNT_FULL, task.kind)
        return latest

    def _repeat(self, claim: Claim, earlier: Snapshot) -> Snapshot:
        first = earlier.claim
        if claim.repeats(first):
            if self.emit is not None:
                self.emit(JobRepeated(first.id, first.kind, first.account))
            return earlier
        if self.emit is not None:
            self.emit(Refused("key_reused", claim.kind))
        cure = (
            "Only a header or a cookie differs: one that picks a tenant, or names the caller."
            if claim.differs_only_in_headers_from(first)
            else "To get that request's answer, send it again with the same arguments: over HTTP "
            "that is the same host, path, query, body, and headers such as Accept."
        )
        raise KeyReused(
            f"This idempotency key was first used for a different request. {cure} "
            "A new key starts new work."
        )

    def _refusal(self, admission: Admission, kind: Kind) -> CapacityBusy:
        is_account_full = admission is Admission.ACCOUNT_FULL
        if self.emit is not None:
            self.emit(Refused("job_capacity" if is_account_full else "server_busy", kind.name))
        if is_account_full:
            return AccountBusy(
                f"This account already runs all the jobs of the kind '{kind.name}' that it may "
                f"({kind.max_running}). Nothing was started: send the request again when one has "
                "ended.",
                _RETRY_WHEN_ACCOUNT_FULL,
            )
        is_open = self._roster.is_open
        cause = "has no room for another job of this account" if is_open else "is shutting down"
        return ServerBusy(
            f"The service {cause}. Nothing was started: send the request again shortly.",
            _RETRY_WHEN_SERVER_BUSY,
        )
