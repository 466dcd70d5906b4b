"""How far a job has come."""

import math
from typing import Any

import msgspec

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


def encode_progress(done: object, total: object, label: object, phase: object) -> bytes:
    """Values are cleaned here, since `progress()` must stay cheap and must never fail a job."""
    if label is None and isinstance(done, str) and _number(done) is None:
        label = done  # As in `progress("Loading")`.
    return msgspec.json.encode([_number(done), _number(total), _text(label), _text(phase)])


def decode_progress(stored: bytes) -> tuple[str, Progress | None]:
    """The phase, and the progress if any was reported."""
    if not stored:
        return "running", None
    done, total, label, phase = msgspec.json.decode(stored)
    reported = (done, total, label) != (None, None, None)
    return phase or "running", Progress(done=done, total=total, label=label) if reported else None


def _number(value: Any) -> float | None:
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
