"""What an adapter sends."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence

import msgspec
from msgspec import Struct

from longrun.core.claim import Claim
from longrun.core.outcome import Header
from longrun.core.stored_job import Snapshot

NO_STORE = (b"cache-control", b"no-store")

# A stream. An adapter sends each piece at once, even an empty one, and closes it in any case.
Live = AsyncGenerator[bytes, None]


class Download(Struct):
    """A large body, or a range of one, which is fetched piece by piece as it is sent."""

    read_from: Callable[[int], Awaitable[bytes]]
    start: int
    stop: int
    _ready: bytes = b""

    def __len__(self) -> int:
        return self.stop - self.start

    async def prepare(self) -> None:
        """Fetch the first piece, while a failure can still be told in words."""
        self._ready = await self.read_from(self.start)

    async def next_piece(self) -> bytes:
        piece, self._ready = (self._ready or await self.read_from(self.start))[: len(self)], b""
        self.start += len(piece)
        return piece


class Reply(Struct, gc=False):
    status: int
    headers: list[Header]
    body: bytes | Download | Live
    reason: str = ""
    job_route: str | None = None  # Of the job that a poll tells about.
    sealed: tuple[Claim, bytes] | None = None  # The cookies of its job, until they are handed over.
    # What one of longrun's own replies says, so that a person can be told it in other words.
    running: Snapshot | None = None
    refusal: dict[str, object] | None = None

    def header(self, name: bytes) -> bytes | None:
        return next((value for own, value in self.headers if own.lower() == name), None)

    def set_header(self, name: bytes, value: bytes) -> None:
        self.headers = [*(it for it in self.headers if it[0].lower() != name), (name, value)]


def json_reply(status: int, fields: object, headers: Sequence[Header] = ()) -> Reply:
    body = msgspec.json.encode(fields)
    own = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body)), NO_STORE]
    return Reply(status, [*own, *headers], body)
