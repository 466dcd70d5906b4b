"""A request as a store holds it, for another attempt. This is part of the stored format."""

from collections.abc import Mapping
from typing import Any

import msgspec

from longrun.core.outcome import PIECE_BYTES, Body
from longrun.engine.resuming.requests import Brief
from longrun.http.request import Request
from longrun.http.sealing import Seal
from longrun.runtime.base import Runtime
from longrun.runtime.spool import Spool, read_piece

_DEEPEST = 8


class StoredRequest(msgspec.Struct, array_like=True):
    """Any adapter can make a request of this, whichever one stored it."""

    method: str
    scheme: str
    mount: str
    path: str
    query: bytes
    headers: dict[bytes, bytes]
    peer: str
    native: dict[str, Any]  # The plain data of its scope or environ.
    body: bytes  # Its first piece.
    rewritten_from: str = ""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(StoredRequest).decode


class SealedRequest(msgspec.Struct):
    """The `Brief` of a request."""

    _request: Request
    _body: Body

    @property
    def pieces(self) -> int:
        return max(1, -(-len(self._body) // PIECE_BYTES))

    async def piece(self, runtime: Runtime, job_id: str, number: int) -> bytes:
        it, piece = self._request, await read_piece(runtime, self._body, number * PIECE_BYTES)
        if not number:
            target = (it.method, it.scheme(), it.mount(), it.path, it.raw_query())
            rest = (it.by_name, it.peer(), it.plain_data(), piece, it.rewritten_from())
            piece = _encode(StoredRequest(*target, *rest))
        assert it.site.seal is not None, "a host with a resumable route has one"
        return it.site.seal.close(piece, job_id, number)


async def unseal(
    runtime: Runtime, seal: Seal, brief: Brief, job_id: str
) -> tuple[StoredRequest, Body]:
    async def opened(number: int) -> bytes:
        return seal.open(await brief.piece(runtime, job_id, number), job_id, number)

    stored, spool = _decode(await opened(0)), Spool(runtime)
    await spool.write(stored.body)
    for number in range(1, brief.pieces):
        await spool.write(await opened(number))
    return stored, await spool.finish()


def plain_part(values: Mapping[Any, object]) -> dict[str, Any]:
    """The entries that mean the same in another process."""
    return {name: it for name, it in values.items() if type(name) is str and _is_plain([name, it])}


def _is_plain(value: object, depth: int = _DEEPEST) -> bool:
    if type(value) is str:
        return value.isascii() or value.encode(errors="ignore").decode() == value
    if type(value) is int:
        return value.bit_length() < 64
    if isinstance(value, dict):
        return all(type(it) is str for it in value) and _is_plain([*value, *value.values()], depth)
    if type(value) is list or type(value) is tuple:
        return depth > 0 and all(_is_plain(it, depth - 1) for it in value)
    return value is None or type(value) in (bytes, bool, float)
