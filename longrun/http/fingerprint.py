"""When two requests are the same."""

import re
import threading
from hashlib import sha256
from operator import itemgetter
from urllib.parse import parse_qsl

from msgspec.msgpack import Encoder

from longrun.core.canonical_json import canonical_json
from longrun.core.idempotency import fingerprint_of
from longrun.core.patterns import split_path
from longrun.core.record import Body
from longrun.http.request import Request
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.spool import CHUNK_BYTES

# Parsing takes many times a document's size in memory, so a larger one compares byte for byte.
LARGEST_PARSED_JSON = 8 << 20
# Reducing more than this would hold up an event loop.
LARGEST_INLINE_BODY = 64 << 10

_BOUNDARY = re.compile(
    rb';\s*boundary\s*=\s*(?:"([^"\r\n]{1,200})"|([^\s;"]{1,200}))', re.IGNORECASE
)
_pack = Encoder().encode


class _LargeJson:
    """Parses one large document at a time: the GIL would anyway, and their memory would add up."""

    def reset(self) -> None:
        self._lock = threading.Lock()

    def canonical(self, body: Body) -> bytes:
        with self._lock:
            return canonical_json(body[:])


_large_json = _LargeJson()
reset_now_and_after_forks(_large_json)


def fingerprint(request: Request, body: Body, vary: tuple[bytes, ...]) -> str:
    header = request.header
    content_type = header(b"content-type") or b""
    media_type = content_type.partition(b";")[0].strip().lower()
    query = request.raw_query()
    return fingerprint_of(
        _pack(
            (
                request.method,
                (header(b"host") or b"").lower().removesuffix(b":443").removesuffix(b":80"),
                "/".join(split_path(request.mount() + request.path)).encode(errors="surrogatepass"),
                canonical_query(query) if query else (),
                media_type,
                [*map(header, vary)],
                _canonical_body(body, media_type, content_type),
            )
        )
    )


def canonical_query(query: bytes) -> list[tuple[str, str]]:
    """In order of name. The order of one name's values may matter, and stays."""
    pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True, encoding="latin-1")
    return sorted(pairs, key=itemgetter(0))


def _canonical_body(body: Body, media_type: bytes, content_type: bytes) -> bytes | str:
    if media_type.endswith((b"/json", b"+json")) and len(body) <= LARGEST_PARSED_JSON:
        is_small = len(body) <= LARGEST_INLINE_BODY
        body = canonical_json(body[:]) if is_small else _large_json.canonical(body)
    elif media_type.startswith(b"multipart/") and (boundary := _BOUNDARY.search(content_type)):
        return "parts " + _digest_without(b"\r\n--" + (boundary[1] or boundary[2]), body)
    if len(body) <= 256:
        return body[:]
    digest = sha256()
    for offset in range(0, len(body), CHUNK_BYTES):
        digest.update(body[offset : offset + CHUNK_BYTES])
    return digest.hexdigest()


def _digest_without(delimiter: bytes, body: Body) -> str:
    """Digest a multipart body with one fixed mark in place of each delimiter."""
    digest = sha256()
    pending = b"\r\n"  # The first delimiter has no line before it.
    for offset in range(0, len(body) + 1, CHUNK_BYTES):
        pending += body[offset : offset + CHUNK_BYTES]
        # A delimiter holds one CR, at its start. So one that the chunk cuts starts at the last CR.
        cut = pending.rfind(b"\r", max(0, len(pending) - len(delimiter) + 1))
        if cut < 0 or offset + CHUNK_BYTES > len(body):
            cut = len(pending)
        whole, pending = pending[:cut], pending[cut:]
        # Zero bytes are doubled first, so that no content can pass for the mark.
        digest.update(
            whole.replace(b"\0", b"\0\0").replace(delimiter.replace(b"\0", b"\0\0"), b"\0\1")
        )
    return digest.hexdigest()
