"""Digests a multipart body, piece by piece, whatever its boundary and the order of its fields."""

import re
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import chain, islice, pairwise

from longrun.core.outcome import PIECE_BYTES, Body

_MOST_PARTS_SORTED = 10_000
_LONGEST_HEAD = 1024
_BOUNDARY = re.compile(
    rb';\s*boundary\s*=\s*(?:"([^"\r\n]{1,200})"|([^\s;"]{1,200}))', re.IGNORECASE
)
_FIELD_NAME = re.compile(rb';\s*name="?([^"\r\n]*)', re.IGNORECASE)


def digests_of_parts(content_type: bytes, body: Body) -> tuple[str, str] | None:
    """The digest of the parts as they came, and that of a form's in order of their names."""
    if not (delimiter := _delimiter_of(content_type)):
        return None
    # The first delimiter has no line before it.
    as_sent = _digest(delimiter, chain([b"\r\n"], _pieces(body, 0, len(body))))
    found = list(islice(_find_all(delimiter, body), _MOST_PARTS_SORTED + 2))
    parts = [(start + len(delimiter), stop) for start, stop in pairwise(found)]
    if b"form-data" not in content_type.lower() or len(parts) > _MOST_PARTS_SORTED:
        return as_sent, as_sent
    ordered = sorted(parts, key=lambda part: _name_of(body[part[0] : part[0] + _LONGEST_HEAD]))
    if ordered == parts:
        return as_sent, as_sent
    preamble = chain([b"\r\n"], _pieces(body, 0, found[0])) if found[0] >= 0 else iter(())
    ordered.append((found[-1] + len(delimiter), len(body)))
    rest = (chain([delimiter], _pieces(body, *part)) for part in ordered)
    return as_sent, _digest(delimiter, chain(preamble, chain.from_iterable(rest)))


def fields_of(content_type: bytes, body: Body) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Each field's name, its value as far as that is short, and a digest of its whole part."""
    delimiter = _delimiter_of(content_type)
    for start, stop in pairwise(_find_all(delimiter, body) if delimiter else ()):
        start, digest = start + len(delimiter), sha256()
        for piece in _pieces(body, start, stop):
            digest.update(piece)
        head = body[start : min(stop, start + _LONGEST_HEAD)]
        yield _name_of(head), head.partition(b"\r\n\r\n")[2], digest.digest()


def mentions(body: Body, text: bytes) -> bool:
    """Much quicker than reading its fields."""
    starts = range(0, len(body), PIECE_BYTES)
    return any(text in body[at : at + PIECE_BYTES + len(text) - 1] for at in starts)


def _delimiter_of(content_type: bytes) -> bytes:
    boundary = _BOUNDARY.search(content_type)
    return b"\r\n--" + (boundary[1] or boundary[2]) if boundary else b""


def _pieces(body: Body, start: int, stop: int) -> Iterator[bytes]:
    return (body[at : min(at + PIECE_BYTES, stop)] for at in range(start, stop, PIECE_BYTES))


def _find_all(delimiter: bytes, body: Body) -> Iterator[int]:
    if body[: len(delimiter) - 2] == delimiter[2:]:
        yield -2
    for start in range(0, len(body), PIECE_BYTES):
        window, at = body[start : start + PIECE_BYTES + len(delimiter) - 1], -1
        while (at := window.find(delimiter, at + 1)) >= 0:
            yield start + at


def _name_of(part: bytes) -> bytes:
    name = _FIELD_NAME.search(part.partition(b"\r\n\r\n")[0])
    return name[1] if name else b""


def _digest(delimiter: bytes, pieces: Iterable[bytes]) -> str:
    """With one fixed mark in place of each delimiter."""
    digest, pending, doubled = sha256(), b"", delimiter.replace(b"\0", b"\0\0")
    for piece in pieces:
        # Zero bytes are doubled first, so that no content can pass for the mark.
        pending += piece.replace(b"\0", b"\0\0")
        # A delimiter holds one CR, at its start. So one that the piece cuts starts at the last CR.
        cut = pending.rfind(b"\r", max(0, len(pending) - len(doubled) + 1))
        whole, pending = (pending, b"") if cut < 0 else (pending[:cut], pending[cut:])
        digest.update(whole.replace(doubled, b"\0\1"))
    digest.update(pending)
    return "parts " + digest.hexdigest()
