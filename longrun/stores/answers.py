"""How an answer is written down. This is part of the stored format."""

import msgspec

from longrun.core.outcome import Answer, Blob, Header, InBlob, place_of_note

# Status, reason, headers, and the body or else its size.
_Stored = tuple[int, str, list[Header], bytes | int] | None
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Stored).decode


def pack_answer(answer: Answer | None) -> bytes:
    if answer is None:
        return _encode(None)
    body = answer.body.size if isinstance(answer.body, InBlob) else answer.body
    return _encode((answer.status, answer.reason, answer.headers, body))


def unpack_answer(stored: bytes | None) -> Answer | None:
    if stored is None or (fields := _decode(stored)) is None:
        return None
    status, reason, headers, body = fields
    return Answer(status, headers, InBlob(body) if isinstance(body, int) else body, reason)


def piece_number(blob: Blob, offset: int) -> int:
    """All of a job's blobs share one row of numbers, which the answer's begins."""
    return blob << 32 | offset


def note_number(attempt: int) -> int:
    return piece_number(Blob.NOTES, place_of_note(attempt))
