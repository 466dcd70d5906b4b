"""One attempt at a job in this process, and what its handler sees of it."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context, ContextVar
from typing import NamedTuple, NoReturn, Protocol

from msgspec import Struct, field
from msgspec.structs import replace

from longrun.core.claim import Claim
from longrun.core.errors import JobCancelled
from longrun.core.idempotency import key_as_sent
from longrun.core.job_state import INTERRUPTED, RUNNING, TRANSITIONS, State
from longrun.core.outcome import Outcome
from longrun.core.stored_job import Snapshot
from longrun.engine.notes import Note, describe
from longrun.engine.progress import Report
from longrun.engine.publisher import Publisher
from longrun.runtime.base import Coro, Runtime, Signal, Task
from longrun.runtime.clock import Clock
from longrun.runtime.forks import ForkSafeLock
from longrun.runtime.process import THIS_PROCESS
from longrun.runtime.workers import BoundedWorkers
from longrun.stores.protocol import Renewal, Slot

logger = logging.getLogger("longrun")

_LOOK_EVERY = 0.01
_MOST_THREADS = 32
_TURNS_FOR_A_CANCEL = 10  # Django passes one on from task to task.
_MAKING_A_SIGNAL = ForkSafeLock()


class Work(Protocol):
    """What a job does: a request to an app, or a call of a function."""

    def do(self, run: "Run") -> Awaitable[object]:
        """Do it, and give the outcome to `Engine.end`."""

    def outcome_of(self, error: BaseException) -> Outcome:
        """How the job ends if `do` raises."""

    def context(self) -> Context | None:
        """The context variables that it runs with, if not a plain copy of the caller's."""

    def settle_in(self) -> None:
        """Hear that it did not end at once, and take what slow work needs."""

    def interrupt(self, run: "Run") -> bool:
        """Cancel it, on its event loop, if that is safe. If it is not, this is asked again."""


class StepLog(Protocol):
    """What the engine asks of a resumable job's `Journal`."""

    def judge(self, outcome: Outcome) -> Outcome | None:
        """How the job ends, given what its steps have done. `None` if it goes on elsewhere."""

    async def hand_over(self, runtime: Runtime) -> None:
        """Store what is unwritten, and give up the lease."""

    async def flush(self, runtime: Runtime) -> None: ...

    def add_steps_to(self, note: Note) -> None: ...

    def note_renewal(self, asked_at: float) -> None: ...

    def may_be_forgotten(self) -> bool:
        """Whether another attempt has had the time to end the job, and the store to forget it."""


class Run(Struct, eq=False):
    """Only its own methods change it. Any thread may call them."""

    runtime: Runtime
    claim: Claim
    _work: Work | None  # Until its handler has returned.
    _clock: Clock
    _on_news: Callable[["Run"], None]  # Has it renewed soon.
    began: float  # By `clock.waits`.
    slots: Sequence[Slot] = ()
    attempt: int = 1
    journal: StepLog | None = None
    earlier_progress: bytes = b""  # As the attempt before it left that.
    on_stored: Callable[["Run"], None] | None = None  # Hears of each outcome that the store took.

    outcome: Outcome | None = None  # As soon as it is known.
    ended: Signal = field(default_factory=Signal)  # The outcome is stored, or cannot be yet.
    has_left: bool = False  # The job is another attempt's to end, whatever `outcome` says.
    is_handed_over: bool = False  # Its lease must stay given up.
    stop_as: State | None = None  # How it ends if it now stops without an answer.
    stream: Publisher | None = None  # If its answer is read as it grows.
    is_abandoned: bool = False
    is_watched: bool = False  # The store's news of it brings its renewal forward.
    error: tuple[str, str] | None = None  # In a line, and with its traceback.
    resumed_at: float = 0.0  # By the wall clock, after the first attempt.
    _stream_begun: Signal | None = None
    _has_been_told: bool = False  # By `progress()`. A cancel would then only cut its clean-up.
    _is_cancel_on_its_way: bool = False  # Likewise, if `progress()` raised first.
    _report: Report | None = None
    _is_report_shared: bool = True
    _stirred: Signal | None = None
    _task: Task | None = None
    _threads: BoundedWorkers | None = None

    def start(self, flow: Coro[None], context: Context | None, linger: float) -> None:
        task = self.runtime.spawn(flow, context, linger)
        if self._work is not None:
            self._task = task

    async def ends_at_once(self) -> bool:
        """Give it one turn. Quick work ends in that, and so never needs a timer or a sleep."""
        if self.runtime.suspends:
            await self.runtime.let_others_run()
        if not self.ended.is_set and (work := self._work):
            work.settle_in()
        return self.ended.is_set

    def leave(self) -> None:
        """Its task leads back to it, and a cycle would keep its request and answer alive."""
        self._task = self._work = None
        if self.ended.is_set and self.attempt == 1:  # Or a thread may yet ask for a stored step.
            self.journal = None

    def note(self, done: object, total: object, label: object, phase: object) -> None:
        report = self._report
        if report is None:
            report = self._report = Report.decode(self.earlier_progress)
        if done is not None:
            report.done = done
        if total is not None:
            report.total = total
        if label is not None:
            report.label = label
        if phase is not None:
            report.phase = phase
        if self._is_report_shared:
            self._is_report_shared = False
            if self._stirred is not None:
                self._stirred.set()
            self._on_news(self)
        if self.stop_as is not None and not self._is_cancel_on_its_way:
            self.stop_here()

    def heeds_a_stop(self) -> bool:
        """Whether the caller must now raise `JobCancelled`."""
        if self.stop_as is not None:
            self._has_been_told = True
        return self.stop_as is not None

    def begin_stream(self, stream: Publisher) -> None:
        self.stream = stream
        self.stream_begun().set()

    def stream_begun(self) -> Signal:
        with _MAKING_A_SIGNAL.lock:
            self._stream_begun = self._stream_begun or Signal()
            return self._stream_begun

    def first_report(self) -> Signal:
        stirred = self._stirred = Signal()
        if self._report is not None:
            stirred.set()
        return stirred

    def progress(self) -> bytes:
        return self.earlier_progress if self._report is None else self._report.encode()

    def renewal(self) -> Renewal:
        self._is_report_shared = True  # First, so that a report made meanwhile goes next time.
        return Renewal(self.claim, self.attempt, self.progress())

    def renew_soon(self) -> None:
        self._on_news(self)

    def conclude(self, outcome: Outcome) -> bool:
        """Take an outcome, unless an earlier one stands. The caller lets no other call overlap."""
        if self.outcome is not None and (
            self.has_left or outcome.state not in TRANSITIONS[self.outcome.state]
        ):
            return False
        if outcome.answer is not None and outcome.state is not INTERRUPTED:
            self.stop_as = None  # What the app does after its answer may go on.
        if self.stream is not None:
            self.stream.close()
            if self.outcome is not None:  # Storing that one may have erased its pages.
                self.stream.start_over()
            if outcome.answer is None:  # Those who read it later get the same pieces.
                outcome = replace(outcome, answer=self.stream.feed.answer())
        self.outcome = outcome
        return True

    def leave_to_others(self) -> None:
        """Its next `step` or `progress()` raises. No cancel cuts short a step that is under way."""
        self.has_left = True
        if self.outcome is None or self.outcome.answer is None:
            self.stop_as = self.stop_as or INTERRUPTED

    def abandon(self) -> None:
        """No attempt follows, so even a step that is under way is cancelled."""
        self.is_abandoned = True
        self.stop(INTERRUPTED)

    def note_error(self, error: BaseException) -> None:
        """The first stands: later ones tend to be its consequences."""
        self.error = self.error or describe(error)

    def for_operators(self, ending: str = "") -> Note:
        note = Note(self.attempt, THIS_PROCESS.name, self.resumed_at, tuple(self.slots))
        note.error, note.traceback = self.error or ("", "")
        if ending:
            note.ending, note.ended_at = ending, self._clock.now()
        return note

    def note_watch(self, is_watched: bool) -> None:
        self.is_watched = is_watched

    def note_hand_over(self) -> None:
        self.is_handed_over = True

    def stop_here(self) -> NoReturn:
        self._has_been_told = True
        self.stop_as = self.stop_as or INTERRUPTED
        raise JobCancelled

    def forgo_resuming(self) -> None:
        self.claim = replace(self.claim, resume_within=0.0)

    def retract(self, state: State) -> None:
        """The store cannot keep its answer, so nobody gets it."""
        self.outcome = Outcome(state)

    def snapshot(self) -> Snapshot:
        """The job as a reader would find it. An outcome shows only once it is stored."""
        outcome = self.outcome if self.ended.is_set and not self.has_left else None
        state, answer = (RUNNING, None) if outcome is None else (outcome.state, outcome.answer)
        elapsed = self._clock.waits.now() - self.began
        started_at = self._clock.now() - elapsed
        return Snapshot(
            self.claim, state, self.attempt, self.progress(), answer, started_at, elapsed
        )

    def stop(self, ends_as: State, *, even_after_its_answer: bool = False) -> None:
        """Its next `progress()` raises, and async work is cancelled, once."""
        if self.stop_as is None and (self.outcome is None or even_after_its_answer):
            self.stop_as = ends_as
            if self.runtime.suspends:
                self.runtime.soon(lambda: self.runtime.spawn(self._interrupt()))

    def cancel_task(self, task: Task | None = None) -> None:
        if task := task or self._task:
            task.cancel()

    def threads(self) -> BoundedWorkers | None:
        """For its calls to the loop's default executor. A task that outlives it has none."""
        self._threads = self._threads or BoundedWorkers(_MOST_THREADS)
        return self._threads if self._work else None

    async def wait_for_threads(self) -> None:
        """Cancelling a task does not stop a thread that it was waiting for."""
        while self._threads is not None and self._threads.is_busy:
            await self.runtime.sleep(self._clock.real, _LOOK_EVERY)

    async def _interrupt(self) -> None:
        pause = _LOOK_EVERY
        while self.stop_as and self._work and not self._has_been_told:
            if self._work.interrupt(self):
                self._is_cancel_on_its_way = True
                for _ in range(_TURNS_FOR_A_CANCEL):
                    await self.runtime.let_others_run()
                self._is_cancel_on_its_way = False
                return
            await self.runtime.sleep(self._clock.real, pause)
            pause = min(pause * 1.1, 10 * _LOOK_EVERY)


CURRENT_RUN: ContextVar[Run | None] = ContextVar("longrun_job", default=None)


class CurrentJob(NamedTuple):
    """The job that the calling code is part of."""

    id: str
    kind: str
    account: str
    key: str | None
    stopping: bool
    attempt: int = 1


def current_job() -> CurrentJob | None:
    """The job that the calling code is part of, or `None` outside one."""
    run = CURRENT_RUN.get()
    if run is None:
        return None
    job = run.claim
    key = key_as_sent(job.key) or None
    return CurrentJob(job.id, job.kind, job.account, key, run.stop_as is not None, run.attempt)


def note_error(error: BaseException | None) -> None:
    """For a framework that turns an error into its own page, so that no job would see it."""
    if error is not None and (run := CURRENT_RUN.get()) is not None:
        run.note_error(error)
        job_id, name = run.claim.id, type(error).__name__  # The framework logs the rest.
        logger.warning("Job %s raised %s", job_id, name, extra={"job_id": job_id})


def threads_of_current_job() -> BoundedWorkers | None:
    run = CURRENT_RUN.get()
    return None if run is None else run.threads()


def progress(
    done: float | None = None,
    total: float | None = None,
    *,
    label: str | None = None,
    phase: str | None = None,
) -> None:
    """Report how far the current job has come. Outside a job this does nothing.

    It is cheap enough to call for every row. What is left out keeps its last value.

    Raises:
        JobCancelled: The job was cancelled, timed out or outlasted a shutdown.
    """
    run = CURRENT_RUN.get()
    if run is not None:
        run.note(done, total, label, phase)
