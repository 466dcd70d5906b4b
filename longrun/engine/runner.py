"""Runs the jobs that this process has claimed, and stores how they end."""

import logging
import threading
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from msgspec.structs import replace

from longrun.core.errors import JobCancelled, ResultTooLarge, StoreUnavailable
from longrun.core.job_state import COMPLETED, RUNNING, STATUS_OF, TRANSITIONS, State
from longrun.core.record import Answer
from longrun.engine.backlog import Backlog
from longrun.engine.events import AnswersEvicted, JobEnded, JobStarted
from longrun.engine.leases import Leases
from longrun.engine.pools import Pools
from longrun.engine.run import CURRENT_RUN, Run
from longrun.engine.settings import Settings
from longrun.engine.stopping import stop, until_stopped
from longrun.runtime.base import Runtime, Signal
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.threads import THREADS, run_blocking
from longrun.stores.protocol import Session

logger = logging.getLogger("longrun")

# Does a job's work, and gives its answer to `Runner.answer`.
Work = Callable[[Run], Awaitable[object]]

_NO_CAP = 10**15


class Runner:
    def __init__(
        self, session: Session, leases: Leases, pools: Pools, backlog: Backlog, settings: Settings
    ) -> None:
        self._session = session
        self._leases = leases
        self._pools = pools
        self._backlog = backlog
        self._settings = settings
        self._clock = settings.terms.clock
        self._emit = settings.emit
        self.accepting = True
        leases.on_stranded = lambda run: run_blocking(self._interrupt(run, THREADS))
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self.active: set[Run] = set()  # Until their handlers return, which may be after an answer.
        self.one_left: Signal | None = None  # Set by a drain, to hear when a run is over.

    def has_room(self) -> bool:
        return self.accepting and len(self._leases.runs) < self._settings.max_jobs

    def start(self, run: Run, work: Work, trace: Mapping[str, str] | None) -> bool:
        """Start the work, unless the process has filled up since the job was claimed."""
        job_id, leases = run.record.id, self._leases
        with self._lock:
            if not self.has_room():
                return False
            leases.runs[job_id] = run
            self.active.add(run)
        flow = self._carry_out(run, work, trace)
        try:
            if not leases.renewer.scheduled:
                leases.keep_alive()
            run.abort = run.runtime.spawn(flow, self._settings.drain)
        except RuntimeError:
            logger.exception("Job %s could not get a thread", job_id)
            flow.close()
            del leases.runs[job_id]
            self.active.discard(run)
            return False
        return True

    def note_progress(self, run: Run) -> None:
        if run.stirred is not None:
            run.stirred.set()
        self._leases.renew_soon(run)

    def answer(self, run: Run, answer: Answer, frees_key: bool = False) -> Awaitable[None]:
        """End a job with the answer that its work gave. It stands even if a stop was asked for."""
        if len(answer.body) > self._settings.max_result_bytes:
            return self.end(run.runtime, run, State.TOO_LARGE)
        state = COMPLETED if answer.status < 400 else State.FAILED
        return self.end(run.runtime, run, state, answer, frees_key)

    async def end(
        self,
        runtime: Runtime,
        run: Run,
        state: State,
        answer: Answer | None = None,
        frees_key: bool = False,
    ) -> None:
        """Store an outcome and then wake those who wait for it."""
        job = run.record
        with self._lock:
            was = job.state
            if state not in TRANSITIONS[was] or run not in self.active:
                return
            job.state, job.answer = state, answer
        if answer is not None:
            run.stop_as = None  # What the app does after its answer may go on.
        if run.has_reported:
            run.save_progress()
        if run.timeout is not None:
            self._clock.waits.cancel(run.timeout)
        if run.wake is not None:
            self._session.unwatch(job.id, run.wake)
            run.wake = None
        try:
            if run.slots:
                await self._pools.release(runtime, run.slots)
            await self._save(run, frees_key, runtime)
        except BaseException as error:
            self._backlog.add(partial(self._save, run, frees_key))
            if not isinstance(error, StoreUnavailable):
                raise
            self._backlog.report(error)
            run.announce_end()  # Its own request need not wait for the store.
        finally:
            if self._emit is not None and was is RUNNING:
                seconds, state = self._clock.waits.now() - run.began, job.state
                self._emit(
                    JobEnded(job.id, job.kind, job.account, STATUS_OF[state], state, seconds)
                )

    async def _carry_out(self, run: Run, work: Work, trace: Mapping[str, str] | None) -> None:
        job, kind, runtime = run.record, run.kind, run.runtime
        CURRENT_RUN.set(run)
        try:
            if self._emit is not None:
                self._emit(JobStarted(job.id, job.kind, job.account, trace or {}))
            if not kind.cancellable and kind.timeout is None:
                await work(run)
            else:
                self._listen_for_stop(run)
                doing = work(run)
                await (until_stopped(run, doing, self._clock.real) if run.is_async else doing)
            if job.state is RUNNING:
                raise RuntimeError("the handler returned before its answer was whole")
        except GeneratorExit:  # Its event loop is gone, so nothing can be awaited.
            self._backlog.add(partial(self._interrupt, run))
            raise
        except BaseException as error:
            aborted = runtime.was_aborted(error)
            if not aborted and run.stop_as is None and not isinstance(error, JobCancelled):
                when = "" if job.state is RUNNING else " after its answer"
                logger.exception("Job %s raised%s", job.id, when, extra={"job_id": job.id})
            state = run.stop_as or (State.INTERRUPTED if aborted else State.CRASHED)
            await self.end(runtime, run, state, run.failure if state is State.CRASHED else None)
            if aborted:
                raise
        finally:
            if job.state is not RUNNING:
                self._retire(run)

    def _listen_for_stop(self, run: Run) -> None:
        waits = self._clock.waits
        if run.kind.timeout is not None:
            time_out = partial(stop, run, State.TIMED_OUT, self._clock.real)
            run.timeout = waits.call_at(run.began + run.kind.timeout, time_out)
        if run.kind.cancellable:
            run.wake = partial(self._leases.renew_soon, run)
            self._session.watch(run.record.id, run.wake)
            run.wake()  # Another process may have asked before the watch began.

    async def _save(self, run: Run, frees_key: bool, runtime: Runtime) -> None:
        job, session = run.record, self._session
        try:
            evicted = await session.finish(runtime, job, frees_key)
        except ResultTooLarge:
            job.state, job.answer = State.TOO_LARGE, None
            evicted = await session.finish(runtime, job, frees_key)
        if evicted is None:  # The store lost the claim, as a Redis with no disk does on restart.
            await session.claim(runtime, replace(job, state=RUNNING, answer=None), _NO_CAP, True)
            evicted = await session.finish(runtime, job, frees_key)
        self._leases.runs.pop(job.id, None)
        run.announce_end()
        if self.one_left is not None:
            self.one_left.set()
        if evicted and self._emit is not None:
            self._emit(AnswersEvicted(evicted))

    async def _interrupt(self, run: Run, runtime: Runtime) -> None:
        await self.end(runtime, run, State.INTERRUPTED)
        self._retire(run)

    def _retire(self, run: Run) -> None:
        self.active.discard(run)
        # These lead back to the run through its task, and a cycle would keep its answer alive.
        run.abort = run.cancel_work = None
        if self.one_left is not None:
            self.one_left.set()
