"""What an attempt writes down for operators, in `Blob.NOTES`. This is part of the stored format."""

from collections import deque
from collections.abc import Iterable
from traceback import format_exception, format_exception_only, format_tb

import msgspec

from longrun.core.origin import clean
from longrun.stores.protocol import Slot

HANDED_OVER, ABANDONED = "handed over", "abandoned"

_FIRST_STEPS, _LAST_STEPS = 50, 150
_LONGEST_NAME, _LONGEST_ERROR = 100, 500
_LONGEST_PART, _START_OF_TRACEBACK, _END_OF_TRACEBACK = 2000, 4000, 12000


class JobStep(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One `step` of a resumable job. Times are epoch seconds."""

    name: str
    attempt: int
    started_at: float
    ended_at: float | None
    outcome: str  # "completed", "failed", "running" or "cut off".


class Note(msgspec.Struct, omit_defaults=True, gc=False):
    attempt: int
    worker: str
    started_at: float
    slots: tuple[Slot, ...] = ()
    ended_at: float | None = None
    ending: str = ""  # A state, `HANDED_OVER` or `ABANDONED`.
    steps: tuple[JobStep, ...] = ()  # Of earlier attempts too.
    step_count: int = 0
    error: str = ""
    traceback: str = ""


encode_note = msgspec.msgpack.Encoder().encode
decode_note = msgspec.msgpack.Decoder(Note).decode


class Timeline:
    """A job's first steps and its last."""

    def __init__(self, steps: Iterable[JobStep] = ()) -> None:
        self.count = 0
        self._first: list[JobStep] = []
        self._last: deque[JobStep] = deque(maxlen=_LAST_STEPS)
        for step in steps:
            self.add(step)

    def add(self, step: JobStep) -> None:
        (self._first if self.count < _FIRST_STEPS else self._last).append(step)
        self.count += 1

    def steps(self, unended: Iterable[JobStep] = ()) -> tuple[JobStep, ...]:
        kept = [*self._first, *[*self._last, *unended][-_LAST_STEPS:]]
        named = (msgspec.structs.replace(it, name=clean(it.name, _LONGEST_NAME)) for it in kept)
        return tuple(sorted(named, key=lambda it: it.started_at))


def describe(error: BaseException) -> tuple[str, str]:
    """An error in a line, and its traceback. No variable's value is in either."""
    cause = error
    while isinstance(cause, BaseExceptionGroup) and len(cause.exceptions) == 1:
        cause = cause.exceptions[0]  # As a task group wraps it.
    try:
        parts = format_exception(error)
        line = next(it for it in format_exception_only(cause) if not it.startswith(" "))
    except Exception:  # Its own code may raise, as a `__getattr__` does that looks in a dict.
        line = type(cause).__name__
        parts = [*format_tb(error.__traceback__), line]
    text = "".join(clean(part, _LONGEST_PART) for part in parts)
    if len(text) > _START_OF_TRACEBACK + _END_OF_TRACEBACK:
        text = f"{text[:_START_OF_TRACEBACK]}\n  […]\n{text[-_END_OF_TRACEBACK:]}"
    return clean(line.strip(), _LONGEST_ERROR), text
