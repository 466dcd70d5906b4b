"""The deadline-aware waiter. A job's end wakes it; it never polls."""

from msgspec.structs import replace

from longrun.core.job_state import INTERRUPTED, RUNNING
from longrun.core.stored_job import Snapshot
from longrun.engine.pages import read_head
from longrun.engine.roster import Roster
from longrun.engine.run import Run
from longrun.runtime.base import Deadline, Runtime, Signal
from longrun.runtime.clock import Clock
from longrun.stores.protocol import Session

# Two hosts never measure a lease quite alike, and a look that comes too soon is wasted.
_AFTER_LEASE = 0.005


class Waiter:
    """Deadlines are readings of `clock.waits`, unless they come with timers of their own."""

    def __init__(self, session: Session, roster: Roster, clock: Clock) -> None:
        self._store = session.jobs
        self._news = session.news
        self._roster = roster
        self._waits = clock.waits
        self._real = clock.real
        self.hold_again()

    def hold_again(self) -> None:
        self.others_let_go, self.own_let_go = Signal(), Signal()

    def let_go(self, own_after: float | None) -> None:
        """End every wait for another process's job now, and for this one's in a while or never."""
        self.others_let_go.set()
        if own_after is not None:
            self._real.call_at(self._real.now() + own_after, self.own_let_go.set)

    async def read(self, runtime: Runtime, account: str, job_id: str) -> Snapshot | None:
        job = await self._store.read(runtime, account, job_id)
        if job is None and (run := self._roster.find(job_id)) and run.claim.account == account:
            run.renew_soon()  # That restores it.
            return run.snapshot()
        return job and self.freshen(job)

    def freshen(self, job: Snapshot) -> Snapshot:
        """Of a job that runs here, this process knows more than the store does."""
        if job.answer is None and (run := self._roster.find(job.claim.id)):
            return run.snapshot() if run.attempt >= job.attempt else job
        return job

    async def with_head(self, runtime: Runtime, job: Snapshot) -> Snapshot:
        """The job with its `head`, if it has a stream in place of an answer."""
        if job.answer or job.head or job.state not in (RUNNING, INTERRUPTED):
            return job
        if (run := self._roster.find(job.claim.id)) and run.attempt >= job.attempt:
            return replace(job, head=run.stream and run.stream.feed.head)
        return replace(job, head=await read_head(self._store, runtime, job.claim))

    def after(self, seconds: float) -> Deadline:
        return self._real, self._real.now() + seconds

    def after_the_lease_of(self, job: Snapshot) -> Deadline:
        """A process that dies sends no news, so that is when to look again."""
        return self.after(job.time_to_live + _AFTER_LEASE)

    async def for_run(
        self, run: Run, deadline: float, grace: float = 0.0, or_its_stream: bool = False
    ) -> None:
        """Wait for a job just started; even past `deadline`, until it has shown a sign of life."""
        runtime, ended, grace_ends = run.runtime, run.ended, self._real.now() + grace
        if self._waits.now() < deadline:
            stream_begun = run.stream_begun() if or_its_stream else ended
            await runtime.wait((ended, self.own_let_go, stream_begun), (self._waits, deadline))
        if not ended.is_set and self._real.now() < grace_ends:
            signs = (ended, run.stream_begun(), run.first_report())
            await runtime.wait(signs, (self._real, grace_ends))
            if run.outcome is not None:  # It has ended, and is being stored.
                await runtime.wait((ended,), (self._real, grace_ends + grace))

    async def for_job(
        self,
        runtime: Runtime,
        job: Snapshot,
        until: Deadline,
        *cut_short: Signal,
        or_its_stream: bool = False,
    ) -> Snapshot | None:
        """Wait for a job, wherever it runs. `None` if the store no longer has it."""
        latest: Snapshot | None = job
        while latest is not None and latest.state is RUNNING and until[0].now() < until[1]:
            run = self._roster.find(job.claim.id)
            let_go = (self.own_let_go if run else self.others_let_go, *cut_short)
            if latest.head or any(signal.is_set for signal in let_go):
                break
            if run is None:
                latest = await self._after_news(runtime, job, let_go, until, or_its_stream)
            else:
                also = (run.stream_begun(),) if or_its_stream else ()
                await runtime.wait((run.ended, *let_go, *also), until)
                latest = run.snapshot()
                if or_its_stream:
                    latest = await self.with_head(runtime, latest)
        return latest

    async def _after_news(
        self,
        runtime: Runtime,
        job: Snapshot,
        let_go: tuple[Signal, ...],
        until: Deadline,
        or_its_stream: bool,
    ) -> Snapshot | None:
        claim, news = job.claim, Signal()
        self._news.watch(claim.id, news.set)
        try:
            latest = await self.read(runtime, claim.account, claim.id)  # It may have just ended.
            if latest is not None and or_its_stream:
                latest = await self.with_head(runtime, latest)
            if latest is None or latest.state is not RUNNING or latest.head:
                return latest
            await runtime.wait((news, *let_go), until, self.after_the_lease_of(latest))
            return await self.read(runtime, claim.account, claim.id)
        finally:
            self._news.unwatch(claim.id, news.set)
