"""A job as operators see it. None of this is ever sent to its caller."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from longrun.core.idempotency import key_as_sent
from longrun.core.job_state import RUNNING, State
from longrun.core.origin import Origin
from longrun.core.stored_job import Snapshot
from longrun.engine.job_view import Job
from longrun.engine.notes import ABANDONED, JobStep, Note

_WAS_ABANDONED = "An operator abandoned the job. It may be partly done."


class JobAttempt(NamedTuple):
    """One start of a job's handler. Times are epoch seconds."""

    number: int
    worker: str | None
    started_at: float
    ended_at: float | None  # Unknown if its worker was lost.
    outcome: str  # One of a job's, or "handed over", "lost" or "abandoned".


class JobSummary(Job):
    """A job in a search. What is not known, as of an expired job, is `None`."""

    __slots__ = ("_abandonment", "_notes", "_origin")

    def __init__(self, job: Snapshot, notes: Sequence[Note] = ()) -> None:
        super().__init__(job)
        self._origin = Origin.read(job.claim.origin)
        self._abandonment = next((it for it in notes if it.ending == ABANDONED), None)
        self._notes = {it.attempt: it for it in notes if it is not self._abandonment}

    @property
    def key(self) -> str | None:
        return key_as_sent(self._job.claim.key) or None

    @property
    def method(self) -> str | None:
        return self._origin.method or None

    @property
    def path(self) -> str | None:
        return self._origin.path or None

    @property
    def user(self) -> str | None:
        return self._origin.user or None

    @property
    def cancellable(self) -> bool:
        return self._job.claim.cancellable

    @property
    def abandoned(self) -> bool:
        return self._abandonment is not None

    @property
    def awaits_worker(self) -> bool:
        """Whether it is resumable, and no worker has taken it up since the last one left."""
        return self._job.awaits_another_attempt()

    @property
    def attempt(self) -> int:
        """The number of the latest."""
        return self._job.attempt - self.abandoned

    @property
    def worker(self) -> str | None:
        """The host and process of the latest attempt, as "web-1:4211"."""
        if note := self._notes.get(self.attempt):
            return note.worker
        return (self.attempt == 1 and self._origin.worker) or None

    def as_dict(self) -> dict[str, Any]:
        """What `longrun jobs --json` prints."""
        return {
            "jobId": self.id,
            "account": self.account,
            "kind": self.kind,
            "status": self.status,
            "outcome": self.outcome,
            "phase": self.phase,
            "progress": self.progress,
            "startedAt": f"{datetime.fromtimestamp(self.started_at, UTC):%Y-%m-%dT%H:%M:%SZ}",
            "elapsedMs": int(self.elapsed * 1000),
            "error": self.error,
            **{name: getattr(self, name) for name in ("key", "method", "path", "user", "worker")},
            **{name: getattr(self, name) for name in ("attempt", "cancellable", "abandoned")},
            "awaitsWorker": self.awaits_worker,
        }

    @property
    def error(self) -> str | None:
        return _WAS_ABANDONED if self.abandoned else super().error


class JobRecord(JobSummary):
    """All that is known of one job.

    Attributes:
        steps: The first 50 and the last 150, by their start.
        step_count: How many there are in all.
    """

    __slots__ = ("step_count", "steps")

    def __init__(
        self, job: Snapshot, notes: Sequence[Note], steps: Sequence[JobStep], step_count: int
    ) -> None:
        super().__init__(job, notes)
        self.steps, self.step_count = list(steps), step_count

    @property
    def error(self) -> str | None:
        """What it raised, even after its answer, or else why it has no result."""
        note = self._notes.get(self.attempt)
        is_stopped = self.outcome is State.TIMED_OUT  # What that raises says nothing.
        return note.error if note and note.error and not is_stopped else super().error

    @property
    def traceback(self) -> str | None:
        """Of what it raised, or of where its timeout stopped it."""
        note = self._notes.get(self.attempt)
        return (note and note.traceback) or None

    @property
    def attempts(self) -> list[JobAttempt]:
        """The first and the latest few, in order."""
        first = Note(1, self._origin.worker, self.started_at)
        notes = sorted(({1: first} | self._notes).items())
        return [self._attempt_of(note) for _, note in notes]

    def as_dict(self) -> dict[str, Any]:
        """What `longrun jobs show --json` prints. Times count from the job's start."""

        def span(it: JobAttempt | JobStep) -> dict[str, Any]:
            start, end = (
                None if at is None else round(max(0.0, at - self.started_at) * 1000, 1)
                for at in (it.started_at, it.ended_at)
            )
            return {"startMs": start, "endMs": end, "outcome": it.outcome}

        return super().as_dict() | {
            "attempts": [
                {"number": it.number, "worker": it.worker, **span(it)} for it in self.attempts
            ],
            "steps": [{"name": it.name, "attempt": it.attempt, **span(it)} for it in self.steps],
            "stepCount": self.step_count,
            "traceback": self.traceback,
        }

    def _attempt_of(self, note: Note) -> JobAttempt:
        started_at = self.started_at if note.attempt == 1 else note.started_at
        ended_at, outcome = note.ended_at, note.ending or "lost"
        if note.attempt == self.attempt and not note.ending and not self.awaits_worker:
            if self.outcome is RUNNING:
                outcome = RUNNING
            elif self.abandoned or self.outcome is not State.INTERRUPTED:
                ended_at = self.started_at + self.elapsed
                outcome = ABANDONED if self.abandoned else self.outcome
        return JobAttempt(note.attempt, note.worker or None, started_at, ended_at, str(outcome))
