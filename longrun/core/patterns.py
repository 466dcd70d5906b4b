"""Route patterns, in the spellings of Starlette, Flask, Django and Express."""

import re
from collections.abc import Iterable

from msgspec import Struct

from longrun.core.errors import ConfigError

ANY_SEGMENT = "{}"  # A placeholder. It may also be part of a segment, as in "export.{}".
_METHODS = frozenset(
    {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "QUERY"}
    | {"COPY", "LOCK", "MKCOL", "MOVE", "PROPFIND", "PROPPATCH", "REPORT", "SEARCH", "UNLOCK"}
)
_REST_OF_PATH = re.compile(r"\*\*?|\{\w+:path\}|<path:\w+>")
# After a word or a placeholder a colon is plain text, as in "/files:batch" and "/{id}:cancel".
_PLACEHOLDER = re.compile(r"\{(\w+)(?::\w+)?\}|<(?:\w+(?:\([^()]*\))?:)?(\w+)>|(?<![^.-]):(\w+)")
_SPANS_SEGMENTS = re.compile(r"^\*\*?$|\{\w+:path\}|<path:\w+>")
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
        return self.takes(method) and any(map(self._matches_path, readings(path)))

    def takes(self, method: str) -> bool:
        """Frameworks run the handler of a GET for a HEAD."""
        return self.method in (None, method) or (self.method, method) == ("GET", "HEAD")

    def example(self) -> str:
        """A path that it matches."""
        return "/" + "/".join(self.segments).replace(ANY_SEGMENT, "1")

    def _matches_path(self, path: str) -> bool:
        segments = split_path(path)
        if self.open_ended:
            del segments[len(self.segments) :]
        return len(segments) == len(self.segments) and all(map(fits, self.segments, segments))


def readings(path: str) -> tuple[str, ...]:
    """What an app may take a path for: a regex's final `$` also matches before a line feed."""
    return (path, path[:-1]) if path.endswith("\n") else (path,)


def fits(own: str, segment: str) -> bool:
    """Whether a pattern's segment matches a path's, with one character or more for a placeholder.

    Each text is taken at its first place, which leaves the most room for the rest. A regex would
    try every other place too, in polynomial time.
    """
    if ANY_SEGMENT not in own:
        return own == segment
    first, *inner, last = own.split(ANY_SEGMENT)
    at = len(first)
    for text in inner:
        if (at := segment.find(text, at + 1)) < 0:
            return False
        at += len(text)
    return at < len(segment) - len(last) and segment.startswith(first) and segment.endswith(last)


def split_placeholders(segment: str) -> tuple[list[str], list[str]]:
    """The texts around the placeholders of a segment as it was written, and their names."""
    texts = _PLACEHOLDER.split(segment)[:: _PLACEHOLDER.groups + 1]
    return texts, ["".join(spellings) for spellings in _PLACEHOLDER.findall(segment)]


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
    if spanning := _SPANS_SEGMENTS.search(segment):
        raise ConfigError(
            f"pattern {text!r} has {spanning[0]!r}, which may only be the whole last segment: "
            "use {name} there, or end the pattern there with '/*'"
        )
    texts, _ = split_placeholders(segment)
    plain = "x".join(texts)
    if _RESERVED.search(plain) or plain != plain.strip() or not plain.isprintable():
        raise ConfigError(
            f"pattern {text!r} has the segment {segment!r}: a segment is plain text and "
            f"placeholders, a pattern has no query, and several go in a list; {_EXAMPLE}"
        )
    return ANY_SEGMENT.join(texts)
