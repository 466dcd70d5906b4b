"""How far a job has come."""

import math
from typing import Any

import msgspec

from longrun.core.job_state import STATUS_OF
from longrun.core.stored_job import Snapshot

_LONGEST_TEXT = 500


class Progress(dict[str, Any]):
    """`done`, `total` and `label` as last reported: the JSON of a 202, with attributes."""

    @property
    def done(self) -> float | None:
        return self.get("done")

    @property
    def total(self) -> float | None:
        return self.get("total")

    @property
    def label(self) -> str | None:
        return self.get("label")


class Report(msgspec.Struct):
    """What a handler last passed to `progress()`."""

    done: object = None
    total: object = None
    label: object = None
    phase: object = None

    @classmethod
    def decode(cls, progress: bytes) -> "Report":
        return cls(*msgspec.json.decode(progress)) if progress else cls()

    def encode(self) -> bytes:
        """Values are cleaned here, since `progress()` must stay cheap and never fail a job."""
        done, label = _number(self.done), self.label
        if label is None and done is None and isinstance(self.done, str):
            label = self.done  # As in `progress("Loading")`.
        return msgspec.json.encode([done, _number(self.total), _text(label), _text(self.phase)])


def progress_of(job: Snapshot) -> tuple[str, Progress | None]:
    """The phase, which is the job's status until one is reported, and the progress if any was."""
    done, total, label, phase = msgspec.json.decode(job.progress) if job.progress else [None] * 4
    reported = (done, total, label) != (None, None, None)
    progress = Progress(done=done, total=total, label=label) if reported else None
    return phase or STATUS_OF[job.state].value, progress


def _number(value: Any) -> float | None:
    if value is None:  # As it often is, and an exception is slow.
        return None
    try:
        number = float(value)
    except Exception:
        return None
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() else number


def _text(value: object) -> str | None:
    try:
        text = None if value is None else str(value)
    except Exception:  # Such as a database row whose session has closed.
        return None
    return text and text[:_LONGEST_TEXT].encode(errors="replace").decode()
