"""Keeps text from a server or a store from driving the terminal."""

import re
import sys

# Control characters, line separators, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, keep: str = "") -> str:
    """`text` with each unsafe character spelled out, but for those in `keep`."""
    return _UNSAFE.sub(lambda it: it[0] if it[0] in keep else ascii(it[0])[1:-1], text)


def complain(message: str) -> None:
    print(f"longrun: {printable(message)}", file=sys.stderr)
