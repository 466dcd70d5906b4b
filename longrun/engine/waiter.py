"""The deadline-aware waiter. A job's end wakes it; it never polls."""

from longrun.core.job_state import RUNNING
from longrun.core.record import Record
from longrun.engine.leases import Leases
from longrun.engine.run import Run
from longrun.runtime.base import Runtime, Signal
from longrun.runtime.clock import Clock
from longrun.stores.protocol import Session

# Two hosts never measure a lease quite alike, and a look that comes too soon is wasted.
_AFTER_LEASE = 0.005


class Waiter:
    """Deadlines are readings of `clock.waits`."""

    def __init__(self, session: Session, leases: Leases, clock: Clock) -> None:
        self._session = session
        self._leases = leases
        self._waits = clock.waits
        self._real = clock.real

    async def read(self, runtime: Runtime, account: str, job_id: str) -> Record | None:
        job = await self._session.read(runtime, account, job_id)
        return job and self.freshen(job)

    def freshen(self, job: Record) -> Record:
        """Of a job that runs here, this process knows more than the store does."""
        if job.answer is None and (run := self._leases.runs.get(job.id)):
            return run.seen_at(self._waits.now())
        return job

    async def for_new_job(
        self, runtime: Runtime, run: Run, deadline: float, grace: float
    ) -> Record:
        """Wait for a job just started; even past `deadline`, until it has shown a sign of life."""
        grace_ends = self._real.now() + grace
        if runtime.suspends:
            await runtime.let_others_run()  # Quick work ends here, and never needs a timer.
        if not run.ended.is_set and self._waits.now() < deadline:
            await runtime.wait(run.ended, (self._waits, deadline))
        if not run.ended.is_set and self._real.now() < grace_ends:
            run.stirred = Signal()
            if not run.has_reported and not run.ended.is_set:
                await runtime.wait(run.stirred, (self._real, grace_ends))
            if run.record.state is not RUNNING:  # It has ended, and is being stored.
                await runtime.wait(run.ended, (self._real, grace_ends + grace))
        return run.seen_at(self._waits.now())

    async def for_job(
        self, runtime: Runtime, job: Record, deadline: float, at_least: float = 0.0
    ) -> Record | None:
        """Wait for a job, wherever it runs, until `deadline` and `at_least` real seconds."""
        waits, real = self._waits, self._real
        real_deadline = real.now() + at_least
        while True:
            if waits.now() < deadline:
                until = (waits, deadline)
            elif real.now() < real_deadline:
                until = (real, real_deadline)
            else:
                return job
            if run := self._leases.runs.get(job.id):
                await runtime.wait(run.ended, until)
                job = run.seen_at(waits.now())
            else:
                news = Signal()
                self._session.watch(job.id, news.set)
                try:
                    # It may have ended before the watch began.
                    latest = await self.read(runtime, job.account, job.id)
                    if latest is not None and latest.state is RUNNING:
                        # A process that dies sends no news, so look again when its lease ends.
                        lapse = (real, real.now() + latest.lease_left + _AFTER_LEASE)
                        await runtime.wait(news, until, lapse)
                        latest = await self.read(runtime, job.account, job.id)
                finally:
                    self._session.unwatch(job.id, news.set)
                if latest is None:
                    return None
                job = latest
            if job.state is not RUNNING:
                return job
