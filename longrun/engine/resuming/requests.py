"""A job's request in `Blob.REQUEST`. Its first piece says how many there are."""

from collections.abc import Awaitable
from typing import Protocol

from msgspec import Struct

from longrun.core.claim import Claim
from longrun.core.outcome import Blob
from longrun.runtime.base import Runtime
from longrun.stores.protocol import JobSteps

_COUNT_BYTES = 4


class Brief(Protocol):
    """What another worker needs to run a job again."""

    @property
    def pieces(self) -> int: ...

    def piece(self, runtime: Runtime, job_id: str, number: int) -> Awaitable[bytes]: ...


async def stored_piece(runtime: Runtime, brief: Brief, job_id: str, number: int) -> bytes:
    piece = await brief.piece(runtime, job_id, number)
    return piece if number else brief.pieces.to_bytes(_COUNT_BYTES) + piece


async def store_brief(
    runtime: Runtime, store: JobSteps, claim: Claim, attempt: int, brief: Brief, first: int
) -> None:
    for number in range(first, brief.pieces):
        piece = await stored_piece(runtime, brief, claim.id, number)
        await store.append(runtime, claim, attempt, Blob.REQUEST, number, [piece])


class BriefMissing(Exception):
    """Its worker died while it stored the request, or the job has just ended."""


class StoredBrief(Struct):
    """A `Brief` as a store gives it back."""

    _store: JobSteps
    _claim: Claim
    _first: bytes
    pieces: int

    @classmethod
    async def read(cls, runtime: Runtime, store: JobSteps, claim: Claim) -> "StoredBrief":
        for first in await store.read_blob(runtime, claim, Blob.REQUEST, 0, 1):
            return cls(store, claim, first[_COUNT_BYTES:], int.from_bytes(first[:_COUNT_BYTES]))
        raise BriefMissing

    async def piece(self, runtime: Runtime, job_id: str, number: int) -> bytes:
        if not number:
            return self._first
        for piece in await self._store.read_blob(runtime, self._claim, Blob.REQUEST, number, 1):
            return piece
        raise BriefMissing
