"""Words an error for the log without the credential, which its own text often quotes."""

import re
import traceback
from base64 import b64decode
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes

from longrun.http.request import Request

_SHORTEST_SECRET = 4
_MOST_WORDS = 500
_split = re.compile(rb'[\s;,=&:"]+').split


def redacted_traceback(error: Exception, request: Request) -> str:
    """Any word of the request may be the credential, so none is repeated."""
    words = {word for value in _values_of(request) for word in (value, *_split(value))}
    if len(words) > _MOST_WORDS:  # Too many to look for, so the error's text goes instead.
        return "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__
    secrets = {it for word in words if len(word) >= _SHORTEST_SECRET for it in _spellings(word)}
    text = "".join(traceback.format_exception(error))
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text.rstrip()


def _values_of(request: Request) -> Iterator[bytes]:
    for value in (request.raw_query(), *request.by_name.values()):
        yield value
        yield unquote_to_bytes(value)
        yield unquote_to_bytes(value.replace(b"+", b" "))
        if value[:6].lower() == b"basic ":
            try:
                yield b64decode(value[6:] + b"==")
            except ValueError:
                pass


def _spellings(word: bytes) -> Iterator[str]:
    yield repr(word)[2:-1]
    for text in (word.decode("latin-1"), word.decode(errors="replace")):
        yield text
        yield repr(text)[1:-1]
