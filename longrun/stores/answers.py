"""How an answer is written down: whole if it is small, and otherwise with its body in chunks."""

from collections.abc import Awaitable, Callable

import msgspec

from longrun.core.errors import StoreUnavailable
from longrun.core.job_state import EXPIRED
from longrun.core.record import Answer, Header, Record
from longrun.runtime.base import Runtime
from longrun.runtime.spool import CHUNK_BYTES, Spool, read_chunk

# Status, reason, headers, and the body or else its size. Part of the stored format.
_Stored = tuple[int, str, list[Header], bytes | int] | None
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Stored).decode


async def write_answer(
    runtime: Runtime, answer: Answer | None, put_chunk: Callable[[int, bytes], Awaitable[object]]
) -> bytes:
    """Put any chunks in the store, and return what to store with the job."""
    if answer is None:
        return _encode(None)
    body = answer.body
    if len(body) <= CHUNK_BYTES:
        return _encode((answer.status, answer.reason, answer.headers, body[:]))
    for number, offset in enumerate(range(0, len(body), CHUNK_BYTES)):
        await put_chunk(number, await read_chunk(runtime, body, offset))
    return _encode((answer.status, answer.reason, answer.headers, len(body)))


async def read_answer(
    runtime: Runtime,
    job: Record,
    stored: bytes,
    get_chunk: Callable[[int], Awaitable[bytes | None]],
) -> None:
    """Give `job` its answer. All of it is fetched first, so an eviction never cuts a body short."""
    fields = _decode(stored)
    if fields is None:
        return
    status, reason, headers, body = fields
    if isinstance(body, bytes):
        job.answer = Answer(status, headers, body, reason)
        return
    spool, number = Spool(runtime), 0
    try:
        while spool.size < body:
            chunk = await get_chunk(number)
            if chunk is None:
                job.state = EXPIRED
                return
            await spool.write(chunk)
            number += 1
        job.answer = Answer(status, headers, await spool.finish(), reason)
    except OSError as error:
        raise StoreUnavailable(
            f"a large answer does not fit in a temporary file: {error}"
        ) from error
