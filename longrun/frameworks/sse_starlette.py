"""sse-starlette ends its streams, as if they were whole, when uvicorn hears its stop signal."""

import sys
from collections.abc import Iterable

from longrun.core.outcome import Header

_ITS_HEADERS = {(b"connection", b"keep-alive"), (b"x-accel-buffering", b"no")}


def may_have_sent(headers: Iterable[Header]) -> bool:
    return "sse_starlette" in sys.modules and {(name, it) for name, it in headers} >= _ITS_HEADERS
