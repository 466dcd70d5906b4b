"""Which answers are streams, and which requests ask for one."""

from functools import lru_cache

from longrun.core.outcome import Answer

EVENTS = b"text/event-stream"
STREAM_TYPES = frozenset({EVENTS, b"application/x-ndjson", b"application/jsonl"})


def media_type(content_type: bytes) -> bytes:
    return content_type.partition(b";")[0].strip().lower()


@lru_cache(maxsize=256)
def is_stream_type(content_type: bytes) -> bool:
    return media_type(content_type) in STREAM_TYPES


def stream_type(answer: Answer | None) -> bytes | None:
    """An error is no stream, whatever its type; nor is a body that cannot be read as it comes."""
    if answer is None or answer.status >= 300:
        return None
    headers = {name.lower(): value for name, value in answer.headers}
    found = media_type(headers.get(b"content-type", b""))
    is_encoded = headers.get(b"content-encoding", b"identity").lower() != b"identity"
    return found if found in STREAM_TYPES and not is_encoded else None


@lru_cache(maxsize=64)
def accepted_types(accept: bytes | None) -> frozenset[bytes]:
    ranges = (accept or b"").replace(b" ", b"").lower().split(b",")
    refused = (b";q=0", b";q=0.0", b";q=0.00", b";q=0.000")
    return frozenset(media_type(it) for it in ranges if it and not it.endswith(refused))
