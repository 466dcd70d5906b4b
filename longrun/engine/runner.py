"""Runs the jobs that this process has claimed, and stores how they end."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

from msgspec.structs import replace

from longrun.core.checks import LARGEST_COUNT
from longrun.core.claim import STARTED
from longrun.core.errors import JobCancelled, ResultTooLarge, StoreUnavailable
from longrun.core.job_state import INTERRUPTED, RUNNING, STATUS_OF, State
from longrun.core.outcome import PIECE_BYTES, Blob, Outcome, place_of_note
from longrun.core.policy import Kind
from longrun.core.stored_job import Verdict
from longrun.engine.bodies import upload
from longrun.engine.events import AnswersEvicted, JobEnded, JobStarted
from longrun.engine.notes import encode_note
from longrun.engine.outages import Backlog
from longrun.engine.pools import Pools
from longrun.engine.roster import Roster
from longrun.engine.run import CURRENT_RUN, Run, StepLog, Work, threads_of_current_job
from longrun.engine.settings import Settings
from longrun.runtime.base import Runtime
from longrun.stores.protocol import Session

logger = logging.getLogger("longrun")


class Runner:
    def __init__(
        self, session: Session, roster: Roster, pools: Pools, backlog: Backlog, settings: Settings
    ) -> None:
        self._store = session.jobs
        self._news = session.news
        self._roster = roster
        self._pools = pools
        self._backlog = backlog
        self._largest_answer = settings.max_result_bytes
        self._waits = settings.terms.clock.waits
        self._emit = settings.emit

    def start(
        self, run: Run, kind: Kind, work: Work, trace: Mapping[str, str] | None, linger: float
    ) -> None:
        """Raises `RuntimeError` if no thread can be had."""
        flow = self._carry_out(run, kind, work, trace)
        try:
            run.runtime.route_threads(threads_of_current_job)
            run.start(flow, work.context(), linger)
        except RuntimeError:
            flow.close()
            raise

    async def end(self, runtime: Runtime, run: Run, outcome: Outcome) -> None:
        """Store an outcome and then wake those who wait for it. An answer outranks a stop."""
        if outcome.answer is not None and len(outcome.answer.body) > self._largest_answer:
            outcome = Outcome(State.TOO_LARGE)
        journal = run.journal
        judged = outcome if journal is None else journal.judge(outcome)
        outcome = judged or Outcome(INTERRUPTED)
        with self._roster.lock:
            is_first = run.outcome is None
            if not self._roster.is_active(run) or not run.conclude(outcome):
                return
            if judged is None:
                run.leave_to_others()
        if run.is_watched:  # Its handler may hang for ever.
            self._unwatch(run)
        if judged is not None and outcome.state is INTERRUPTED:
            job_id, how = run.claim.id, "abandoned" if run.is_abandoned else "interrupted"
            logger.warning("Job %s was %s", job_id, how, extra={"job_id": job_id})
        save = partial(self._hand_over, run, journal) if journal and not judged else None
        try:
            if run.slots:
                await self._pools.release(runtime, run.slots)
            await (save(runtime) if save else self._save(run, runtime))
        except BaseException as error:
            self._backlog.add(save or partial(self._save, run), error)
            if not isinstance(error, StoreUnavailable):
                raise
            # A resumable job's answer may yet give way to another attempt's.
            if journal is None and not error.holds_answers:
                run.ended.set()  # Its own request need not wait for the store.
        finally:
            if self._emit is not None and is_first:
                claim = run.claim
                state = (run.outcome or outcome).state
                if run.has_left:
                    state = RUNNING if journal and not run.is_abandoned else INTERRUPTED
                ended = (STATUS_OF[state], state, self._waits.now() - run.began)
                self._emit(JobEnded(claim.id, claim.kind, claim.account, *ended))

    async def interrupt(self, run: Run, runtime: Runtime) -> None:
        """End a run whose handler will never return."""
        await self.end(runtime, run, Outcome(INTERRUPTED))
        self._roster.note_returned(run)

    async def obey(self, runtime: Runtime, run: Run, verdict: Verdict) -> None:
        if verdict is Verdict.UNKNOWN and _is_outlived(run):
            verdict = Verdict.LOST
        if verdict is Verdict.STOP:
            run.stop(State.CANCELLED)
        elif verdict is Verdict.LOST and run.outcome is None:
            await self._lose(runtime, run)
            await self.end(runtime, run, Outcome(INTERRUPTED))
        elif verdict is Verdict.UNKNOWN and run.outcome is None:
            await self.restore(runtime, run)

    def watch(self, run: Run) -> None:
        """Have news of its job renew it. Renew it after this, for what was said before."""
        if not run.is_watched:
            self._news.watch(run.claim.id, run.renew_soon)
            run.note_watch(True)
        if run.outcome is not None:  # It may have ended just now.
            self._unwatch(run)

    async def add_note(self, run: Run, note: bytes, runtime: Runtime) -> None:
        """For the rare one that cannot go with an outcome."""
        with suppress(ResultTooLarge):  # No job fails for want of room for it.
            place = place_of_note(run.attempt)
            await self._store.append(runtime, run.claim, run.attempt, Blob.NOTES, place, [note])

    async def restore(self, runtime: Runtime, run: Run) -> None:
        """Claim a job again, which the store has forgotten as a flushed or restarted Redis does."""
        run.forgo_resuming()  # Its request and its steps are lost too.
        claim = run.claim
        logger.error("The store has lost job %s", claim.id, extra={"job_id": claim.id})
        again, terms = self._store.claim, (LARGEST_COUNT, True, b"", run.attempt)
        if not claim.key or await again(runtime, claim, *terms) is not STARTED:
            await again(runtime, replace(claim, key="", twin=""), *terms)  # Another has its key.
        if run.stream is not None:
            run.stream.start_over()

    async def _carry_out(
        self, run: Run, kind: Kind, work: Work, trace: Mapping[str, str] | None
    ) -> None:
        claim, runtime = run.claim, run.runtime
        CURRENT_RUN.set(run)
        try:
            if self._emit is not None:
                self._emit(JobStarted(claim.id, claim.kind, claim.account, trace or {}))
            if kind.can_be_stopped:
                with self._stoppable(run, kind):
                    await work.do(run)
            else:
                await work.do(run)
            if run.outcome is None:
                raise RuntimeError("the handler returned before its answer was whole")
        except GeneratorExit:  # Its event loop is gone, so nothing can be awaited.
            self._backlog.add(partial(self.interrupt, run))
            raise
        except BaseException as error:
            was_cancelled = runtime.was_aborted(error)
            if not was_cancelled and run.stop_as is None and not isinstance(error, JobCancelled):
                when = "" if run.outcome is None else " after its answer"
                with suppress(Exception):  # It must end, even if its error cannot be printed.
                    logger.exception("Job %s raised%s", claim.id, when, extra={"job_id": claim.id})
                run.note_error(error)
            elif run.stop_as is State.TIMED_OUT:
                run.note_error(error)  # Its traceback says where the time went.
            state = run.stop_as or (INTERRUPTED if was_cancelled else None)
            with runtime.shield():
                if run.stop_as is not None:
                    await run.wait_for_threads()
                had_ended = run.outcome is not None
                await self.end(runtime, run, Outcome(state) if state else work.outcome_of(error))
                if had_ended and run.error is not None:
                    await self._backlog.insist(runtime, partial(self.add_note, run, _note_of(run)))
            if was_cancelled:
                raise
        finally:
            if run.is_watched:
                self._unwatch(run)
            if run.outcome is not None:
                self._roster.note_returned(run)

    @contextmanager
    def _stoppable(self, run: Run, kind: Kind) -> Iterator[None]:
        timer = kind.timeout and self._waits.call_at(
            run.began + kind.timeout, partial(_time_out, run)
        )
        if kind.cancellable:
            self.watch(run)
            run.renew_soon()
        try:
            yield
        finally:
            if timer:
                self._waits.cancel(timer)

    def _unwatch(self, run: Run) -> None:
        run.note_watch(False)
        self._news.unwatch(run.claim.id, run.renew_soon)

    async def _lose(self, runtime: Runtime, run: Run) -> None:
        """The job is another attempt's. Unless it can be resumed, nobody runs that one."""
        if run.journal is None or await self._is_abandoned(runtime, run):
            run.abandon()
        run.leave_to_others()

    async def _is_abandoned(self, runtime: Runtime, run: Run) -> bool:
        job = await self._store.read(runtime, run.claim.account, run.claim.id)
        return job is not None and not job.claim.resume_within

    async def _hand_over(self, run: Run, journal: StepLog, runtime: Runtime) -> None:
        self._roster.begin_errand(run, runtime)
        self._roster.note_stored(run)  # First, so that its lease is renewed no more.
        try:
            await journal.hand_over(runtime)
        finally:
            run.ended.set()
            self._roster.end_errand(run)

    async def _save(self, run: Run, runtime: Runtime) -> None:
        try:
            evicted = await self._write(runtime, run)
            if evicted is Verdict.UNKNOWN and _is_outlived(run):
                evicted = Verdict.LOST
            elif evicted is Verdict.UNKNOWN:
                await self.restore(runtime, run)
                evicted = await self._write(runtime, run)
        except StoreUnavailable:
            raise
        except Exception as error:  # No retry would store it, and the job must still end.
            if not isinstance(error, ResultTooLarge):
                logger.exception("The answer of job %s cannot be stored", run.claim.id)
            run.retract(State.TOO_LARGE if isinstance(error, ResultTooLarge) else State.CRASHED)
            evicted = await self._write(runtime, run)
        if evicted is Verdict.LOST:
            await self._lose(runtime, run)
        elif run.on_stored is not None:
            run.on_stored(run)
        self._roster.note_stored(run)
        run.ended.set()
        if self._emit is not None and isinstance(evicted, int) and evicted:
            self._emit(AnswersEvicted(evicted))

    async def _write(self, runtime: Runtime, run: Run) -> int | Verdict:
        outcome = run.outcome
        assert outcome is not None
        if run.journal is not None and outcome.state is INTERRUPTED:
            await run.journal.flush(runtime)  # A repeat may resume it.
        if outcome.answer is not None and len(outcome.answer.body) > PIECE_BYTES:
            uploaded = await upload(runtime, self._store, run, outcome.answer)
            if isinstance(uploaded, Verdict):
                return uploaded
            outcome = replace(outcome, answer=uploaded)
        if progress := run.progress():
            outcome = replace(outcome, progress=progress)
        if run.error is not None or run.journal is not None:
            outcome = replace(outcome, note=_note_of(run))
        return await self._store.finish(runtime, run.claim, run.attempt, outcome)


def _time_out(run: Run) -> None:
    run.stop(State.TIMED_OUT)
    if run.stop_as is State.TIMED_OUT:  # A handler that hangs would leave no other sign.
        job_id = run.claim.id
        logger.warning(
            "Job %s is past its timeout, and must stop", job_id, extra={"job_id": job_id}
        )


def _note_of(run: Run) -> bytes:
    """Empty where the claim and the outcome say it all."""
    assert run.outcome is not None
    note = run.for_operators(run.outcome.state.value)
    if run.journal is not None:
        run.journal.add_steps_to(note)
    return encode_note(note) if note.error or note.steps or run.attempt > 1 else b""


def _is_outlived(run: Run) -> bool:
    """To claim such a job again could start steps that a later attempt has run."""
    return run.journal is not None and run.journal.may_be_forgotten()
