"""Decides whether a request starts a job, repeats one, or is refused."""

import os
from collections.abc import Mapping, Sequence
from functools import partial

from longrun.core.errors import (
    CapacityBusy,
    JobNotCancellable,
    KeyReused,
    ServerBusy,
    StoreMisconfigured,
    StoreUnavailable,
)
from longrun.core.idempotency import is_repeat
from longrun.core.job_state import FORGOTTEN, RUNNING, State
from longrun.core.policy import Capacity, Kind
from longrun.core.record import Record
from longrun.engine.backlog import Backlog
from longrun.engine.events import JobRepeated, Refused
from longrun.engine.leases import Leases
from longrun.engine.pools import Pools
from longrun.engine.run import Run
from longrun.engine.runner import Runner, Work
from longrun.engine.settings import Settings
from longrun.engine.shutdown import Shutdown
from longrun.engine.stopping import stop
from longrun.engine.tokens import Tokens
from longrun.engine.waiter import Waiter
from longrun.runtime.base import Runtime
from longrun.stores.memory import MemorySession
from longrun.stores.protocol import Refusal, Store
from longrun.stores.urls import open_store

_RETRY_WHEN_ACCOUNT_FULL = 30
_RETRY_WHEN_SERVER_BUSY = 10


def new_job(
    kind: Kind, account: str, key: str, fingerprint: str, route: str = "", credential: str = ""
) -> Record:
    return Record(
        os.urandom(16).hex(), account, kind.name, route, credential, key, fingerprint,
        kind.cancellable, kind.keep, kind.remember,
    )  # fmt: skip


class Engine:
    """One process's share of a service: its jobs, slots and limits on one store."""

    def __init__(self, store: str | Store, settings: Settings) -> None:
        self.settings = settings
        self.clock = settings.terms.clock
        self.emit = settings.emit
        self._half_a_lease = settings.terms.lease / 2
        store = open_store(store)
        self.session = store.open(settings.terms)
        self.serves_one_process = isinstance(self.session, MemorySession)
        self.backlog = Backlog(self.clock.real, self.emit)
        self.leases = Leases(store, self.session, settings.terms, self.backlog)
        self.tokens = Tokens(self.session, self.clock, self.backlog)
        self.pools = Pools(self.session, self.leases, self.backlog, self.emit)
        self.runner = Runner(self.session, self.leases, self.pools, self.backlog, settings)
        self.waiter = Waiter(self.session, self.leases, self.clock)
        self.shutdown = Shutdown(self.session, self.leases, self.runner, self.backlog, settings)

    async def submit(
        self,
        runtime: Runtime,
        job: Record,
        kind: Kind,
        work: Work,
        pools: Sequence[Capacity] = (),
        trace: Mapping[str, str] | None = None,
    ) -> Run | Record:
        """Start `job` and return its run, or return the earlier job that it repeats."""
        runner = self.runner
        may_start, asked_at = runner.has_room(), self.clock.real.now()
        try:
            claimed = await self.session.claim(runtime, job, kind.max_running, may_start)
        except BaseException as error:
            if may_start and getattr(error, "may_have_landed", True):
                job.state = FORGOTTEN
                self.backlog.add(partial(self.session.withdraw, job=job))
            raise
        if isinstance(claimed, Refusal):
            raise self._refuse(claimed, kind)
        if claimed.id != job.id:
            return self._repeat(job, claimed)

        job.started_at = claimed.started_at
        run = Run(
            runtime, job, kind, self.clock.waits.now(), runner.note_progress, runtime.suspends
        )
        try:
            if pools:
                run.slots = await self.pools.hold(runtime, pools)
            holds_lease = claimed.state is RUNNING
            if self.clock.real.now() - asked_at > self._half_a_lease:
                holds_lease = await self._renew_claim(runtime, job)
            if not holds_lease or not runner.start(run, work, trace):
                raise self._refuse(Refusal.NO_ROOM, kind)
        except BaseException:
            job.state = FORGOTTEN
            try:
                await self.backlog.insist(runtime, partial(self.session.withdraw, job=job))
            finally:
                await self.pools.release(runtime, run.slots)
            raise
        if not self.shutdown.is_arranged:
            self.shutdown.arrange_for_exit()
        return run

    async def fetch(
        self, runtime: Runtime, account: str, job_id: str, deadline: float, cancel: bool = False
    ) -> Record | None:
        """A job, once it has ended or `deadline` has come. With `cancel`, first ask it to stop."""
        job = await self.waiter.read(runtime, account, job_id)
        if job is not None and cancel:
            await self._cancel(runtime, job)
        if job is None or job.state is not RUNNING:
            return job
        return await self.waiter.for_job(runtime, job, deadline)

    async def open(self, runtime: Runtime) -> None:
        """Take jobs, even after a close. Raises if the store is set up wrongly, not if away."""
        self.runner.accepting = True
        try:
            await self.session.check(runtime)
        except StoreMisconfigured:
            raise
        except StoreUnavailable as error:
            self.backlog.report(error)

    async def _renew_claim(self, runtime: Runtime, job: Record) -> bool:
        """Nobody renews a job before it starts, so a blocked event loop may have let it lapse."""
        await self.session.renew(runtime, [job], self.settings.terms.lease)
        found = await self.session.read(runtime, job.account, job.id)
        return found is not None and found.state is RUNNING

    async def _cancel(self, runtime: Runtime, job: Record) -> None:
        if not job.cancellable:
            raise JobNotCancellable(f"Jobs of the kind '{job.kind}' cannot be cancelled.")
        if run := self.leases.runs.get(job.id):
            stop(run, State.CANCELLED, self.clock.real)
        elif job.state is RUNNING:
            await self.session.request_stop(runtime, job.account, job.id)

    def _repeat(self, request: Record, earlier: Record) -> Record:
        if not is_repeat(request, earlier):
            if self.emit is not None:
                self.emit(Refused("key_reused", request.kind))
            raise KeyReused(
                "This idempotency key was first used for a different request. To get that "
                "request's answer, send it again with the same arguments: over HTTP that is the "
                "same host, path, query, body, Content-Type and Accept. A new key starts new work."
            )
        if self.emit is not None:
            self.emit(JobRepeated(earlier.id, earlier.kind, earlier.account))
        return self.waiter.freshen(earlier)

    def _refuse(self, refusal: Refusal, kind: Kind) -> CapacityBusy:
        account_full = refusal is Refusal.ACCOUNT_FULL
        if self.emit is not None:
            self.emit(Refused("job_capacity" if account_full else "server_busy", kind.name))
        if account_full:
            return CapacityBusy(
                f"This account already runs {kind.max_running} jobs of the kind '{kind.name}'. "
                "Nothing was started: send the request again when one has ended.",
                _RETRY_WHEN_ACCOUNT_FULL,
            )
        cause = "has no room for another job" if self.runner.accepting else "is shutting down"
        return ServerBusy(
            f"The service {cause}. Nothing was started: send the request again shortly.",
            _RETRY_WHEN_SERVER_BUSY,
        )
