"""Calls `on_end`: here for a job that ends here, and anywhere for one that nobody has told of."""

import inspect
import logging
from collections.abc import Awaitable, Callable
from contextvars import Context
from functools import partial
from typing import Any

import anyio
from msgspec.structs import replace

from longrun.core.errors import StoreUnavailable
from longrun.core.job_state import RUNNING
from longrun.core.stored_job import Snapshot
from longrun.engine.bodies import with_whole_body
from longrun.engine.job_view import Job
from longrun.engine.resuming.journal import Desk
from longrun.engine.run import Run
from longrun.runtime.base import Runtime
from longrun.runtime.chore import Chore
from longrun.runtime.clock import Clock
from longrun.runtime.databases import then_closing_connections
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.threads import THREADS, run_blocking

logger = logging.getLogger("longrun")
OnEnd = Callable[[Job], object]

_SHORTEST_PAUSE = 1.0
_LONGEST_PAUSE = 600.0


class Endings:
    def __init__(self, desk: Desk, clock: Clock) -> None:
        self._desk = desk
        self._store = desk.store
        self._now = clock.now
        self._renewer = Chore(desk.timers, desk.lease / 3, self._renew)
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._calling: dict[object, Snapshot] = {}

    def tell_of_own(self, on_end: OnEnd, run: Run) -> None:
        """The store leaves this call to the worker that ended the job, for one lease."""
        outcome, runtime = run.outcome, THREADS if run.runtime.closed else run.runtime
        assert outcome is not None
        job = replace(run.snapshot(), state=outcome.state, answer=outcome.answer)
        self._start(runtime, on_end, job, has_answer=True)

    async def take(self, runtime: Runtime, on_end: OnEnd, job: Snapshot) -> None:
        """Make a call that is owed, unless another worker is quicker."""
        if await self._store.put_off_end(runtime, job, self._desk.lease, if_due=True):
            self._start(runtime, on_end, job, has_answer=False)

    def _start(self, runtime: Runtime, on_end: OnEnd, job: Snapshot, *, has_answer: bool) -> None:
        call = object()
        self._calling[call] = job
        self._desk.roster.begin_errand(call, runtime)

        def spawn() -> None:
            runtime.spawn(
                self._tell(runtime, on_end, call, has_answer), Context(), self._desk.lease
            )

        try:
            self._renewer.schedule()
            runtime.soon(spawn)
        except RuntimeError:  # No thread can be had. It falls due again.
            self._calling.pop(call)
            self._desk.roster.end_errand(call)

    async def _tell(self, runtime: Runtime, on_end: OnEnd, call: object, has_answer: bool) -> None:
        job = self._calling.get(call)
        try:
            if job is not None and not has_answer:
                job = await self._store.read(runtime, job.claim.account, job.claim.id)
            if job is not None and job.state is not RUNNING:
                job = await with_whole_body(self._store, runtime, job)
                pause = await self._call(runtime, on_end, job)
                if self._calling.pop(call, None):
                    done = partial(self._store.put_off_end, job=job, seconds=pause)
                    await self._desk.backlog.insist(runtime, done)
        except StoreUnavailable as error:
            self._desk.outages.note(error)
        finally:
            self._calling.pop(call, None)
            self._desk.roster.end_errand(call)

    async def _call(self, runtime: Runtime, on_end: OnEnd, job: Snapshot) -> float | None:
        """Return the pause before the next call, if there is to be one."""
        try:
            result: Any = await runtime.call(then_closing_connections, partial(on_end, Job(job)))
            if inspect.isawaitable(result):
                await result if runtime is not THREADS else anyio.run(_awaiting, result)
        except Exception:
            job_id = job.claim.id
            logger.exception("on_end raised for job %s", job_id, extra={"job_id": job_id})
            since_end = self._now() - job.started_at - job.elapsed
            pause = min(max(_SHORTEST_PAUSE, since_end), _LONGEST_PAUSE)
            return pause if since_end + pause < job.claim.keep else None
        return None

    def _renew(self) -> bool:
        """A slow call stays this worker's."""
        try:
            for job in list(self._calling.values()):
                run_blocking(self._store.put_off_end(THREADS, job, self._desk.lease))
        except StoreUnavailable as error:
            self._desk.outages.note(error)
        return bool(self._calling)


async def _awaiting(awaitable: Awaitable[object]) -> None:
    await awaitable
