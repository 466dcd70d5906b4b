"""Begins a resumable job's attempts: the first, one after a lapse, and one for a repeat."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import Context
from functools import partial

from msgspec import Struct

from longrun.core.errors import StoreUnavailable
from longrun.core.job_state import INTERRUPTED, State
from longrun.core.outcome import Outcome
from longrun.core.policy import Capacity, Kind
from longrun.core.stored_job import Snapshot, Verdict
from longrun.engine.job_view import interruption, why_interrupted
from longrun.engine.leases import Leases
from longrun.engine.notes import encode_note
from longrun.engine.pages import read_head, read_so_far
from longrun.engine.pools import Pools
from longrun.engine.resuming.history import History
from longrun.engine.resuming.journal import Desk, Journal
from longrun.engine.resuming.requests import Brief, store_brief
from longrun.engine.run import Run, Work
from longrun.runtime.base import Runtime
from longrun.runtime.clock import Clock
from longrun.stores.protocol import Renewal, Slot

WITHOUT_A_REQUEST = interruption(
    "The job's process died while it stored the request. "
    "Send the request again with the same key, to resume the job.",
    may_resume=True,
)


class Assignment(Struct):
    """What a later attempt is to do."""

    kind: Kind
    work: Work
    pools: Sequence[Capacity] = ()
    trace: Mapping[str, str] | None = None


class Ending(Struct):
    """The `Work` of an attempt that may not run its handler."""

    _end: Callable[[Runtime, Run, Outcome], Awaitable[None]]
    _outcome: Outcome

    def do(self, run: Run) -> Awaitable[None]:
        return self._end(run.runtime, run, self._outcome)

    def outcome_of(self, error: BaseException) -> Outcome:
        return self._outcome

    def context(self) -> Context | None:
        return None

    def settle_in(self) -> None:
        pass

    def interrupt(self, run: Run) -> bool:
        return True


class Attempts:
    def __init__(
        self,
        desk: Desk,
        pools: Pools,
        leases: Leases,
        clock: Clock,
        start: Callable[[Run, Kind, Work, Mapping[str, str] | None], bool],
    ) -> None:
        self._desk = desk
        self._store = desk.store
        self._pools = pools
        self._leases = leases
        self._clock = clock
        self._start = start

    async def may_reopen(self, runtime: Runtime, job: Snapshot) -> bool:
        """Whether a repeat resumes this job."""
        if job.state is not INTERRUPTED or not job.claim.resume_within:
            return False
        if job.answer is not None and not why_interrupted(job.answer)[1]:
            return False
        if await read_head(self._store, runtime, job.claim) is not None:
            return False
        history = await History.read(runtime, self._store, job.claim)
        return history.obstacle_to(job.attempt + 1) is None

    async def take(
        self,
        runtime: Runtime,
        job: Snapshot,
        task: Assignment,
        repeat: Brief | None = None,
    ) -> Run | None:
        """Run the next attempt here, unless another worker is quicker or the cap is reached."""
        desk, taker = self._desk, os.urandom(8).hex()
        cap = 0 if repeat is None else task.kind.max_running
        slots = await self._pools.hold(runtime, task.pools) if task.pools else ()
        run = None
        try:
            if await self._store.take_over(runtime, job.claim, job.attempt, taker, cap):
                if repeat is not None:
                    await store_brief(runtime, self._store, job.claim, job.attempt + 1, repeat, 0)
                run = await self._begin(runtime, job, task, slots)
                if run is None:
                    await desk.backlog.insist(runtime, partial(self._give_back, job, taker))
        except BaseException as error:
            if not isinstance(error, StoreUnavailable) or error.may_have_landed:
                desk.backlog.add(partial(self._give_back, job, taker))
            raise
        finally:
            if run is None:
                await self._pools.release(runtime, slots)
        return run

    async def _begin(
        self, runtime: Runtime, job: Snapshot, task: Assignment, slots: Sequence[Slot]
    ) -> Run | None:
        desk, clock, kind, attempt = self._desk, self._clock, task.kind, job.attempt + 1
        history = await History.read(runtime, self._store, job.claim)
        streamed = await read_so_far(self._store, runtime, job.claim)
        leased_at, renewal = clock.real.now(), Renewal(job.claim, attempt, job.progress)
        [verdict] = await self._store.renew(runtime, [renewal], desk.lease)
        if verdict in (Verdict.LOST, Verdict.UNKNOWN):
            return None
        elapsed = job.elapsed if job.state is not INTERRUPTED else clock.now() - job.started_at
        if verdict is Verdict.STOP:
            obstacle: Outcome | None = Outcome(State.CANCELLED, streamed)
        elif kind.timeout is not None and elapsed >= kind.timeout:
            obstacle = Outcome(State.TIMED_OUT, streamed)
        elif streamed is not None:  # Its readers have seen what another attempt would not repeat.
            obstacle = Outcome(INTERRUPTED, streamed)
        else:
            obstacle = history.obstacle_to(attempt)
        work = task.work if obstacle is None else Ending(desk.runner.end, obstacle)
        began = clock.waits.now() - elapsed
        run = Run(runtime, job.claim, work, clock, self._leases.renew_soon, began, slots, attempt)
        run.journal, run.earlier_progress = Journal(desk, run, history, leased_at), job.progress
        run.resumed_at = clock.now()
        await desk.runner.add_note(run, encode_note(run.for_operators()), runtime)
        return run if self._start(run, kind, work, task.trace) else None

    async def _give_back(self, job: Snapshot, taker: str, runtime: Runtime) -> None:
        """Hand over an attempt that never ran, so that it does not count as one that died."""
        claim, clock = job.claim, self._clock
        if await self._store.take_over(runtime, claim, job.attempt, taker):
            history = await History.read(runtime, self._store, claim)
            run = Run(runtime, claim, None, clock, self._leases.renew_soon, 0, (), job.attempt + 1)
            run.earlier_progress, run.resumed_at = job.progress, clock.now()
            await Journal(self._desk, run, history, 0.0).hand_over(runtime)
