"""One attempt's steps: which may run, and what they mean for how the job ends."""

import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn

from msgspec import Struct

from longrun.core.errors import (
    ConfigError,
    ResultTooLarge,
    StepFailed,
    StoreUnavailable,
)
from longrun.core.job_state import INTERRUPTED, State
from longrun.core.outcome import Outcome
from longrun.core.stored_job import Verdict
from longrun.engine.job_view import decode_json, encode_json, interruption, message_of
from longrun.engine.notes import HANDED_OVER, JobStep, Note, Timeline, encode_note
from longrun.engine.outages import Backlog, OutageLog
from longrun.engine.resuming.history import MOST_STEPS, History, Mark, Record, late_slot
from longrun.engine.resuming.writer import RETRY_EVERY, WriteBehind, Writer
from longrun.engine.roster import Roster
from longrun.engine.run import Run
from longrun.engine.runner import Runner
from longrun.runtime.base import Runtime, Signal
from longrun.runtime.timers import Timers
from longrun.stores.protocol import JobSteps

_ANSWERED = (State.COMPLETED, State.FAILED, State.CRASHED)


class Desk(Struct):
    """What all the journals of a process share."""

    store: JobSteps
    roster: Roster
    runner: Runner
    behind: WriteBehind
    backlog: Backlog
    outages: OutageLog
    timers: Timers
    lease: float
    most_bytes: int
    hands_over: bool
    now: Callable[[], float]  # The wall clock.
    # For tests: awaited with a step's name, before it starts (false) and once it has run (true).
    tripwire: Callable[[Runtime, "Journal", str, bool], Awaitable[None]] | None = None


class Journal:
    """Any thread may call it. A step goes through `enter`, and then `keep`, `fail` or `drop`."""

    def __init__(self, desk: Desk, run: Run, history: History, leased_at: float) -> None:
        self.run = run
        self.desk = desk
        self._writer = Writer(desk.store, run, history.pieces)
        self._lock = threading.Lock()
        self._earlier = history.steps
        self._called: set[str] = set()
        self._slots: dict[str, int] = {}  # Of the steps under way that are not repeatable.
        self._began: dict[str, float] = {}  # When each step started that has not ended.
        self._timeline = Timeline(history.timings() if history.steps else ())
        self._count = len(history.steps)
        self._size = sum(len(it.value) for it in history.steps.values())
        self._under_way = 0
        self._idle: Signal | None = None  # While a hand-over waits.
        self._sure_until = leased_at + desk.lease
        self._is_stopped_at_step = False
        self._counts_as_death = False

    def has_stored(self, name: str) -> bool:
        """Whether an earlier attempt took this step."""
        return name in self._earlier

    def recall(self, name: str) -> Record | None:
        """Note the use of a name, and return what an earlier attempt stored under it."""
        if self.run.stop_as is not None:
            self._stop_here()
        with self._lock:
            if name in self._called:
                raise ConfigError(
                    f"this job has used the step name {name!r} already: give each step a name of "
                    "its own, such as f'page {number}'"
                )
            self._called.add(name)
        return self._earlier.get(name)

    async def enter(self, runtime: Runtime, name: str, repeatable: bool, is_nested: bool) -> None:
        """Return once the step may start."""
        desk, run = self.desk, self.run
        if not desk.roster.is_open and not is_nested and self._may_hand_over():
            await self._leave_when_idle(runtime)
        if desk.timers.now() >= self._sure_until:
            await self._confirm_lease(runtime)
        with self._lock:
            if run.stop_as is not None:
                self._stop_here()
            if self._count >= MOST_STEPS or self._size >= desk.most_bytes:
                raise ResultTooLarge(
                    f"The step {name!r} did not run: a job stores at most {MOST_STEPS} steps, and "
                    f"max_result_bytes={desk.most_bytes} of their results."
                )
            number, self._count, self._under_way = self._count, self._count + 1, self._under_way + 1
        began = self._began[name] = desk.now()
        if not repeatable:
            slot = self._slots[name] = late_slot(run.attempt, number)
            self._writer.add(Record(name, Mark.BEGUN, b"", slot, run.attempt, began))
            try:
                while not await desk.behind.try_now(runtime, self._writer) and not run.stop_as:
                    if self._writer.found_no_room:
                        raise ResultTooLarge(f"The step {name!r} did not run: the store is full.")
                    await runtime.sleep(desk.timers, RETRY_EVERY)
                if run.stop_as is not None:
                    self._stop_here()
            except BaseException:
                self._add(name, Mark.NOT_BEGUN, b"")
                desk.backlog.add(self.flush)
                self.drop()
                raise

    async def keep(self, runtime: Runtime, name: str, result: object) -> Record:
        try:
            if isinstance(result, bytes | bytearray | memoryview):
                mark, value = Mark.BYTES, bytes(result)
            else:
                mark, value = Mark.JSON, encode_json(result).encode()
        except (TypeError, ValueError, RecursionError) as error:
            why = f"ran, but its result must be a JSON value or bytes: {error}"
            mark, value = Mark.FAILED, _text(why)
        with self._lock:
            self._size += len(value)
            if self._size > self.desk.most_bytes:
                why = f"ran, but the job's results are over max_result_bytes={self.desk.most_bytes}"
                mark, value = Mark.FAILED, _text(why)
        return await self._finish(runtime, name, mark, value)

    async def fail(self, runtime: Runtime, name: str, error: Exception) -> None:
        if name in self._slots:
            why = f"raised in an earlier attempt: {message_of(error)}"
            await self._finish(runtime, name, Mark.FAILED, _text(why))
        else:
            began, ended = self._began.pop(name), self.desk.now()
            self._timeline.add(JobStep(name, self.run.attempt, began, ended, "failed"))
            self.drop()

    def drop(self) -> None:
        """A step is no longer under way."""
        with self._lock:
            self._under_way -= 1
            if not self._under_way and self._idle is not None:
                self._idle.set()
                self._idle = None

    async def flush(self, runtime: Runtime) -> None:
        with suppress(ResultTooLarge):  # The next attempt finds out what is missing.
            await self._writer.flush(runtime)

    def judge(self, outcome: Outcome) -> Outcome | None:
        run, answer = self.run, outcome.answer
        if run.outcome is not None and run.outcome.state is not INTERRUPTED:
            return outcome  # It comes too late to count.
        if self._is_stopped_at_step and run.stop_as is INTERRUPTED:
            outcome, answer = Outcome(INTERRUPTED), None  # Whatever the handler made of the stop.
        if run.has_left or (outcome.state is INTERRUPTED and not answer and self._may_hand_over()):
            # With no shutdown to blame, the same may befall every attempt.
            self._counts_as_death |= run.outcome is None and self.desk.roster.is_open
            return None
        shown = answer or (run.stream.feed.head if run.stream else None)
        status = 500 if shown is None else shown.status
        if self._earlier and not self._called and outcome.state in _ANSWERED and status >= 300:
            self._writer.add_sign_of_life()
            return interruption(
                f"The job lost its process, and was turned away with {status} when another took "
                "it up. It is partly done: send the request again with the same key, to resume it.",
                may_resume=True,
            )
        if outcome.frees_key and self._count:
            return Outcome(outcome.state, answer)
        return outcome

    async def hand_over(self, runtime: Runtime) -> None:
        if not self._counts_as_death:
            self._writer.add_sign_of_life()
        await self.flush(runtime)
        note = self.run.for_operators("lost" if self._counts_as_death else HANDED_OVER)
        await self.desk.runner.add_note(self.run, encode_note(note), runtime)
        self.run.note_hand_over()
        await self.desk.store.renew(runtime, [self.run.renewal()], 0.0)

    def add_steps_to(self, note: Note) -> None:
        if self._count:
            began = list(self._began.items())
            cut_off = [JobStep(name, self.run.attempt, at, None, "cut off") for name, at in began]
            note.steps = self._timeline.steps(cut_off)
            note.step_count = self._timeline.count + len(cut_off)

    def note_renewal(self, asked_at: float) -> None:
        self._sure_until = max(self._sure_until, asked_at + self.desk.lease)

    def may_be_forgotten(self) -> bool:
        claim = self.run.claim
        return self.desk.timers.now() >= self._sure_until + claim.keep + claim.remember

    def play_dead(self) -> None:
        self.run.leave_to_others()
        self._writer.is_dead = True

    def _may_hand_over(self) -> bool:
        run = self.run
        return self.desk.hands_over and run.claim.resume_within > 0 and run.stream is None

    def _stop_here(self) -> NoReturn:
        self._is_stopped_at_step = True
        self.run.stop_here()

    async def _leave_when_idle(self, runtime: Runtime) -> None:
        while True:
            with self._lock:
                if not self._under_way:
                    self._stop_here()
                idle = self._idle = self._idle or Signal()
            if runtime is not self.run.runtime and self.run.runtime.stalled:
                return  # Waiting would block the event loop that the other steps need.
            await runtime.wait((idle,))

    async def _confirm_lease(self, runtime: Runtime) -> None:
        """The process was paused or cut off for a whole lease, so another may have the job."""
        desk, run = self.desk, self.run
        while (asked_at := desk.timers.now()) >= self._sure_until and not run.stop_as:
            try:
                [verdict] = await desk.store.renew(runtime, [run.renewal()], desk.lease)
                await desk.runner.obey(runtime, run, verdict)
            except StoreUnavailable as error:
                desk.outages.note(error)
                await runtime.sleep(desk.timers, RETRY_EVERY)
            else:
                if verdict is not Verdict.LOST:
                    self.note_renewal(asked_at)

    def _add(self, name: str, mark: Mark, value: bytes) -> Record:
        slot = self._slots.pop(name, None)
        began, ended = self._began.pop(name), self.desk.now()
        record = Record(name, mark, value, slot or 0, self.run.attempt, began, ended)
        if mark is not Mark.NOT_BEGUN:
            self._timeline.add(record.timing())
        self._writer.add(record, may_come_late=slot is not None)
        return record

    async def _finish(self, runtime: Runtime, name: str, mark: Mark, value: bytes) -> Record:
        must_last = name in self._slots or mark is Mark.FAILED
        record, is_stored = self._add(name, mark, value), False
        try:
            if must_last:
                is_stored = await self.desk.behind.try_now(runtime, self._writer)
        finally:
            if not is_stored and must_last and self.run.outcome is not None:
                self.desk.backlog.add(self.flush)  # However late.
            elif not is_stored:
                self.desk.behind.add(self._writer)
            self.drop()
        return record


def result_of(record: Record) -> Any:
    if record.mark is Mark.FAILED:
        raise StepFailed(f"The step {record.name!r} {record.value.decode()}")
    return record.value if record.mark is Mark.BYTES else decode_json(record.value.decode())


def _text(why: str) -> bytes:
    return why[:2000].encode(errors="replace")
