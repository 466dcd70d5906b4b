"""How a job's work ended."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Protocol

from msgspec import Struct

from longrun.core.job_state import INTERRUPTED, State

Header = tuple[bytes, bytes]

# A larger body is never whole in memory: it moves in pieces of this size.
PIECE_BYTES = 1 << 20
# An answer that grows begins with this piece of `Blob.ANSWER`: its status and headers.
HEAD_PIECE = 1 << 31


class Blob(IntEnum):
    """A job's sequences of pieces. The values are part of the stored format."""

    ANSWER = 0
    REQUEST = 1
    STEPS = 2
    NOTES = 3  # What operators are told of each of the latest attempts.
    LATE = 4  # Results of steps, from attempts that no longer own the job.


OF_ATTEMPTS: tuple[Blob, ...] = (Blob.REQUEST, Blob.STEPS, Blob.LATE)

NOTED_ATTEMPTS = 20


def place_of_note(attempt: int) -> int:
    """Its piece of `Blob.NOTES`."""
    return (attempt - 1) % NOTED_ATTEMPTS


class Body(Protocol):
    """`bytes`, or a file that reads like them."""

    def __len__(self) -> int: ...
    def __getitem__(self, span: slice, /) -> bytes: ...


class InBlob(Struct, frozen=True, gc=False):
    """Stands for a body that lies in its job's `Blob.ANSWER`, in pieces of `PIECE_BYTES`."""

    size: int

    def __len__(self) -> int:
        return self.size


class Answer(Struct, frozen=True, gc=False):
    """What a job produced. In a store, its body is `bytes` or `InBlob`."""

    status: int
    headers: Sequence[Header]
    body: Body | InBlob
    reason: str = ""


class Outcome(Struct, frozen=True, gc=False):
    state: State
    answer: Answer | None = None
    frees_key: bool = False
    progress: bytes = b""
    note: bytes = b""  # For operators. It becomes its attempt's piece of `Blob.NOTES`.

    def erases(self) -> tuple[Blob, ...]:
        """The blobs that nobody needs after it. An interrupted job may yet be resumed."""
        blobs = (Blob.REQUEST,) if self.state is INTERRUPTED else OF_ATTEMPTS
        is_in_blob = self.answer is not None and type(self.answer.body) is InBlob
        return blobs if is_in_blob else (*blobs, Blob.ANSWER)
