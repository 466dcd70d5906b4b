"""How steps are written down, and what they tell a later attempt. Part of the stored format."""

from collections.abc import Iterator, Sequence
from enum import IntEnum

import msgspec

from longrun.core.claim import Claim
from longrun.core.outcome import PIECE_BYTES, Blob, Outcome
from longrun.engine.job_view import interruption
from longrun.engine.notes import JobStep
from longrun.runtime.base import Runtime
from longrun.stores.protocol import JobSteps

MOST_STEPS = 100_000
_MOST_DEATHS = 3
_PIECES_PER_TRIP = 500


class Mark(IntEnum):
    BEGUN = 0  # Only of a step that is not repeatable.
    NOT_BEGUN = 1  # It did not start after all.
    JSON = 2
    BYTES = 3
    FAILED = 4


class Record(msgspec.Struct, array_like=True, frozen=True, gc=False):
    name: str
    mark: Mark
    value: bytes = b""
    slot: int = 0  # Where in `Blob.LATE` its result goes, should that come late.
    attempt: int = 0
    started_at: float = 0.0
    ended_at: float | None = None

    def timing(self, is_running: bool = False) -> JobStep:
        outcome = "failed" if self.mark is Mark.FAILED else "completed"
        if self.mark is Mark.BEGUN:
            outcome = "running" if is_running else "cut off"
        return JobStep(self.name, self.attempt, self.started_at, self.ended_at, outcome)


encode = msgspec.msgpack.Encoder().encode
_decode_record = msgspec.msgpack.Decoder(Record).decode
_decode_batch = msgspec.msgpack.Decoder(list[Record]).decode
_decode_piece = msgspec.msgpack.Decoder(tuple[int, bool, bytes]).decode


def late_slot(attempt: int, number: int) -> int:
    """No two attempts share one, since each may write there at any time."""
    return (attempt * MOST_STEPS + number) % (1 << 32)


def pieces_of(attempt: int, records: Sequence[Record]) -> list[bytes]:
    """Each piece names its attempt, and says whether it ends the batch."""
    batch = encode(records)
    return [
        encode((attempt, start + PIECE_BYTES >= len(batch), batch[start : start + PIECE_BYTES]))
        for start in range(0, len(batch), PIECE_BYTES)
    ]


class History:
    """What earlier attempts stored."""

    def __init__(self) -> None:
        self.steps: dict[str, Record] = {}
        self.pieces = 0
        self._last_alive = 0  # The last attempt that stored a step, or left in good order.

    @classmethod
    async def read(cls, runtime: Runtime, store: JobSteps, claim: Claim) -> "History":
        self, parts, writer = cls(), list[bytes](), 0
        while True:
            pieces = await store.read_blob(
                runtime, claim, Blob.STEPS, self.pieces, _PIECES_PER_TRIP
            )
            self.pieces += len(pieces)
            for attempt, is_last, part in map(_decode_piece, pieces):
                if attempt != writer:  # The one before may have died in the middle of a batch.
                    parts, writer = [], attempt
                parts.append(part)
                if is_last:
                    self.steps.update((it.name, it) for it in _decode_batch(b"".join(parts)))
                    parts, self._last_alive = [], attempt
            if len(pieces) < _PIECES_PER_TRIP:
                break
        for begun in self._cut_off():
            for late in await store.read_blob(runtime, claim, Blob.LATE, begun.slot, 1):
                self.steps[begun.name] = _decode_record(late)
        self.steps = {name: it for name, it in self.steps.items() if it.mark is not Mark.NOT_BEGUN}
        return self

    def timings(self, running_attempt: int = 0) -> Iterator[JobStep]:
        return (it.timing(it.attempt == running_attempt) for it in self.steps.values())

    def obstacle_to(self, attempt: int) -> Outcome | None:
        """How the job ends, if that attempt may not run."""
        if cut_off := self._cut_off():
            names = " and ".join(f"'{it.name}'" for it in cut_off[:5])
            return interruption(
                f"The job's process died or was stopped during the step {names}, "
                "which may not start twice. It may be partly done.",
                may_resume=True,
            )
        if attempt - 1 - self._last_alive >= _MOST_DEATHS:
            return interruption(
                f"The job's process died {_MOST_DEATHS} times in a row with no new step stored. "
                "It may be partly done.",
                may_resume=False,
            )
        return None

    def _cut_off(self) -> list[Record]:
        return [it for it in self.steps.values() if it.mark is Mark.BEGUN]
