"""A job that runs in this process, and what its handler sees of it."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import NamedTuple

from msgspec import Struct, field

from longrun.core.errors import JobCancelled
from longrun.core.job_state import RUNNING, State
from longrun.core.policy import Kind
from longrun.core.record import Answer, Record
from longrun.engine.progress import encode_progress
from longrun.runtime.base import Runtime, Signal
from longrun.runtime.timers import Timer

Slot = tuple[str, str]  # A pool and the holder of one of its slots.


class Run(Struct, eq=False):
    runtime: Runtime
    record: Record  # Its state leaves `RUNNING` as soon as the outcome is known.
    kind: Kind
    began: float
    on_progress: Callable[["Run"], None]
    is_async: bool  # Whether a stop may cancel it, or must wait for its next `progress()`.

    slots: Sequence[Slot] = ()
    ended: Signal = field(default_factory=Signal)  # The outcome is stored, or cannot be yet.
    stirred: Signal | None = None  # For a 202 that is held until progress or the end.
    failure: Answer | None = None  # What to store if the work raises.

    done: object = None
    total: object = None
    label: object = None
    phase: object = None
    has_reported: bool = False
    unsaved: bool = False

    stop_as: State | None = None  # How it ends if it now stops without an answer.
    cancel_work: Callable[[], object] | None = None
    abort: Callable[[], object] | None = None
    timeout: Timer | None = None
    wake: Callable[[], object] | None = None  # What the store calls when a stop is asked for.

    def announce_end(self) -> None:
        self.ended.set()
        if self.stirred is not None:
            self.stirred.set()

    def save_progress(self) -> Record:
        """Bring the record's progress up to date."""
        self.unsaved = False  # First, so that a report made meanwhile is saved next time.
        if self.has_reported:
            self.record.progress = encode_progress(self.done, self.total, self.label, self.phase)
        return self.record

    def seen_at(self, now: float) -> Record:
        """The job as a reader would find it. An outcome shows only once it is stored."""
        seen: Record = self.record.__copy__()  # type: ignore[attr-defined]
        seen.elapsed = now - self.began
        if not self.ended.is_set:
            seen.state, seen.answer = RUNNING, None
            if self.has_reported:
                seen.progress = encode_progress(self.done, self.total, self.label, self.phase)
        return seen


CURRENT_RUN: ContextVar[Run | None] = ContextVar("longrun_job", default=None)


class CurrentJob(NamedTuple):
    """The job that the calling code is part of."""

    id: str
    kind: str
    account: str
    key: str | None
    stopping: bool


def current_job() -> CurrentJob | None:
    """The job that the calling code is part of, or `None` outside one."""
    run = CURRENT_RUN.get()
    if run is None:
        return None
    job = run.record
    return CurrentJob(job.id, job.kind, job.account, job.key or None, run.stop_as is not None)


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
    if run is None:
        return
    if done is not None:
        run.done = done
    if total is not None:
        run.total = total
    if label is not None:
        run.label = label
    if phase is not None:
        run.phase = phase
    if not run.unsaved:
        run.has_reported = run.unsaved = True
        run.on_progress(run)
    if run.stop_as is not None:
        raise JobCancelled
