"""A client gives a task up at its first error, so what it needs is held and tried again."""

import anyio
from mcp.shared.inbound import MCP_METHOD_HEADER, MCP_PROTOCOL_VERSION_HEADER
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from longrun.asgi.types import Scope
from longrun.http.request import Headers

POLL = "tasks/get"
# The SDK's client lists the tools once it has a result, to check that against its schema.
WORTH_HOLDING = (POLL, "tools/list")


def announced_method(scope: Scope) -> str | None:
    """A message's method, where the SDK will refuse a body that has another."""
    headers = Headers(scope["headers"])
    is_checked = headers.get(MCP_PROTOCOL_VERSION_HEADER) in MODERN_PROTOCOL_VERSIONS
    return headers.get(MCP_METHOD_HEADER) if is_checked else None


class Patience:
    """For how much longer one message may be held."""

    def __init__(self, seconds: float) -> None:
        self._left = seconds

    async def sits_out(self, retry_after: str | None) -> bool:
        """Wait as a refusal says, if it does and there is time."""
        if retry_after is None or not retry_after.isdecimal():
            return False
        pause = max(int(retry_after), 1)
        if pause > self._left:
            return False
        self._left -= pause
        await anyio.sleep(pause)
        return True
