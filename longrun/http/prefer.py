"""The `Prefer` header of RFC 7240."""

import re
from functools import lru_cache
from typing import NamedTuple

from longrun.http.reply import Reply

_LONGEST = 4096
_ELEMENT = re.compile(rb'(?:[^,"]|"(?:[^"\\]|\\.)*+"?)++')
_PREFERENCE = re.compile(
    rb'\s*([^\s=;"]+)\s*(?:=\s*(?:"((?:[^"\\]|\\.)*+)"|([^\s;"]*+))\s*)?(?:;|\Z)'
)
_ESCAPED = re.compile(rb"\\(.)")


class Preferences(NamedTuple):
    wait: int | None = None
    respond_async: bool = False

    def cut(self, longest: float, *, by_default: bool) -> float:
        """How long to hold the request. A caller who names no wait gets all of it or none."""
        if self.wait is not None:
            return min(self.wait, longest)
        return longest if by_default else 0.0

    def applied_to(self, reply: Reply, wait: float, accepted: bool = False) -> Reply:
        """Add `Preference-Applied`. `accepted` says that the answer is longrun's own 202."""
        if self is NO_PREFERENCES:
            return reply
        honoured = [b"respond-async"] if self.respond_async and accepted else []
        if self.wait is not None:
            honoured.append(b"wait=%d" % wait)
        if honoured:
            reply.headers.append((b"preference-applied", b", ".join(honoured)))
        return reply


NO_PREFERENCES = Preferences()


def parse_prefer(header: bytes | None) -> Preferences:
    """The first of a repeated preference counts; what is unknown or malformed is ignored."""
    return _parse(header) if header and len(header) <= _LONGEST else NO_PREFERENCES


@lru_cache(maxsize=256)
def _parse(header: bytes) -> Preferences:
    values: dict[bytes, bytes] = {}
    for element in _ELEMENT.findall(header):
        if match := _PREFERENCE.match(element):
            value = _ESCAPED.sub(rb"\1", match[2]) if match[2] else match[3] or b""
            values.setdefault(match[1].lower(), value)
    wait = values.get(b"wait", b"")
    return Preferences(int(wait) if wait.isdigit() else None, values.get(b"respond-async") == b"")
