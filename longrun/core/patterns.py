"""Route patterns, in the spellings of Starlette, Flask, Django and Express."""

import re
from collections.abc import Iterable

from msgspec import Struct

from longrun.core.errors import ConfigError

ANY_SEGMENT = "{}"
_METHODS = frozenset(
    {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY"}
    | {"COPY", "LOCK", "MKCOL", "MOVE", "PROPFIND", "PROPPATCH", "REPORT", "SEARCH", "UNLOCK"}
)
_REST_OF_PATH = re.compile(r"\*\*?|\{\w+:path\}|<path:\w+>")
_ONE_SEGMENT = re.compile(r"\{\w+(:\w+)?\}|<(\w+(\([^()]*\))?:)?\w+>|:\w+")
_BARE_STAR = re.compile(r"(?<!\S)\*$")
# A final comma is a list of patterns in one string, which would quietly match nothing.
_RESERVED = re.compile(r"[{}<>*?#]|,$")
_EXAMPLE = "write it like 'POST /exports/{id}' or '/reports/*'"


class Pattern(Struct, frozen=True):
    method: str | None
    segments: tuple[str, ...]
    open_ended: bool  # Also matches every path below.

    def __str__(self) -> str:
        path = "/" + "/".join((*self.segments, "*") if self.open_ended else self.segments)
        return f"{self.method} {path}" if self.method else path

    def matches(self, method: str, path: str) -> bool:
        segments = split_path(path)
        if self.open_ended:
            del segments[len(self.segments) :]
        return (
            self.method in (None, method)
            and len(segments) == len(self.segments)
            and all(
                own in (ANY_SEGMENT, it) for own, it in zip(self.segments, segments, strict=True)
            )
        )


def split_path(path: str) -> list[str]:
    """The segments of a path. Doubled and trailing slashes make no difference."""
    segments = path.strip("/").split("/")
    return [segment for segment in segments if segment] if "" in segments else segments


def parse_pattern(text: object) -> Pattern:
    if not isinstance(text, str):
        raise ConfigError(f"a pattern must be text, not {text!r}: {_EXAMPLE}")
    before, slash, path = _BARE_STAR.sub("/*", text.strip()).partition("/")
    method = before.strip().upper()
    if not slash or (method and (method not in _METHODS or not before[-1].isspace())):
        raise ConfigError(
            f"pattern {text!r} must be a path that starts with '/', "
            f"after one HTTP method or none: {_EXAMPLE}"
        )
    segments = split_path(path)
    open_ended = bool(segments and _REST_OF_PATH.fullmatch(segments[-1]))
    if open_ended:
        segments.pop()
    return Pattern(method or None, tuple(_parse_segment(it, text) for it in segments), open_ended)


def parse_patterns(setting: str, texts: object) -> tuple[Pattern, ...]:
    """One pattern or several."""
    if isinstance(texts, str):
        return (parse_pattern(texts),)
    if not isinstance(texts, Iterable):
        raise ConfigError(f"{setting} must be a pattern or a list of patterns, not {texts!r}")
    return tuple(map(parse_pattern, texts))


def _parse_segment(segment: str, text: str) -> str:
    if _REST_OF_PATH.fullmatch(segment):
        raise ConfigError(f"pattern {text!r} has {segment!r} before its end: use {{name}} there")
    if _ONE_SEGMENT.fullmatch(segment):
        return ANY_SEGMENT
    if _RESERVED.search(segment) or segment != segment.strip() or not segment.isprintable():
        raise ConfigError(
            f"pattern {text!r} has the segment {segment!r}: a segment is plain text or one whole "
            f"placeholder, a pattern has no query, and several go in a list; {_EXAMPLE}"
        )
    return segment
