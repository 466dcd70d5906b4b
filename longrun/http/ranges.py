"""`Range` and `If-Range` on a poll (RFC 9110), so that a download resumes."""

import re

from longrun.http.refusals import HttpError
from longrun.http.reply import Download, Reply
from longrun.http.request import Request

_ONE_RANGE = re.compile(rb"\s*bytes\s*=\s*(\d{0,18})\s*-\s*(\d{0,18})\s*", re.IGNORECASE)


def cut_to_range(request: Request, reply: Reply) -> None:
    """A malformed range, or several, get the whole answer."""
    wanted = _ONE_RANGE.fullmatch(request.header(b"range") or b"")
    body = reply.body
    assert isinstance(body, bytes | Download)
    size = len(body)
    if not wanted or reply.status != 200 or not size or not _is_still_valid(request, reply):
        return
    first, last = wanted.groups()
    if not (first or last) or (first and last and int(last) < int(first)):
        return
    start = int(first) if first else max(0, size - int(last))
    stop = min(size, int(last) + 1) if first and last else size
    if start >= size:
        message = f"The answer has {size} bytes, and the range lies outside them."
        headers = [(b"content-range", b"bytes */%d" % size)]
        raise HttpError(416, "range_not_satisfiable", message, headers=headers)
    reply.body = (
        body[start:stop] if isinstance(body, bytes) else Download(body.read_from, start, stop)
    )
    reply.status, reply.reason = 206, reply.reason and "Partial Content"
    reply.set_header(b"content-range", b"bytes %d-%d/%d" % (start, stop - 1, size))
    reply.set_header(b"content-length", b"%d" % (stop - start))


def _is_still_valid(request: Request, reply: Reply) -> bool:
    condition = request.header(b"if-range")
    if condition is None:
        return True
    validators = (reply.header(b"etag"), reply.header(b"last-modified"))
    return not condition.startswith(b"W/") and condition.strip() in validators
