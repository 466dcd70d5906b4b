"""One request to an ASGI app in this process, on behalf of an MCP caller."""

import logging
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import anyio
import msgspec

from longrun.asgi.request import ORIGIN
from longrun.asgi.types import App, Message, Scope
from longrun.http.request import Headers
from longrun.mcp.tool import RouteCall

logger = logging.getLogger("longrun")

# These are about the MCP message. All others, and so the credential, go on to the route.
_NOT_PASSED_ON = (
    *(b"accept", b"accept-encoding", b"expect", b"transfer-encoding", b"range", b"last-event-id"),
    *(b"prefer", b"idempotency-key", b"x-idempotency-key"),
)
_PREFIXES_NOT_PASSED_ON = (b"content-", b"if-", b"mcp-")


def scope_for(outer: Scope, call: RouteCall, headers: Mapping[str, str]) -> Scope:
    """The request as it would have come over REST from the caller of `outer`."""
    passed_on = [
        (name, value)
        for name, value in outer["headers"]
        if name not in _NOT_PASSED_ON and not name.startswith(_PREFIXES_NOT_PASSED_ON)
    ]
    # What curl and HTTP libraries send, so that a key's first request and its repeat may differ
    # in protocol.
    own = {"accept": "*/*", **headers}
    if call.body:
        own |= {"content-type": "application/json", "content-length": str(len(call.body))}
    path = (outer.get("root_path") or "").rstrip("/") + call.path
    return {
        **{name: it for name, it in outer.items() if name != ORIGIN},
        "method": call.method,
        "path": path,
        "raw_path": quote(path).encode(),
        "query_string": call.query.encode(),
        "headers": passed_on + [(name.encode(), value.encode()) for name, value in own.items()],
        "state": dict(outer.get("state") or {}),
        "extensions": {},
    }


class Reply:
    """An app's answer. Of a body over `most_bytes`, only the size is kept."""

    def __init__(self, most_bytes: int) -> None:
        self.status = 500
        self.headers = Headers(())
        self.body = bytearray()
        self.size = 0
        self._most_bytes = most_bytes
        self._whole = anyio.Event()

    @property
    def is_too_large(self) -> bool:
        return self.size > self._most_bytes

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def fields(self) -> dict[str, Any] | None:
        """The body, if it is a JSON object."""
        if not self.media_type.endswith(("/json", "+json")):
            return None
        try:
            value = msgspec.json.decode(self.body)
        except (msgspec.DecodeError, UnicodeError):
            return None
        return value if isinstance(value, dict) else None

    async def take_from(self, app: App, scope: Scope, body: bytes) -> None:
        unsent = [{"type": "http.request", "body": body}]

        async def receive() -> Mapping[str, Any]:
            if unsent:
                return unsent.pop()
            await self._whole.wait()
            return {"type": "http.disconnect"}

        try:
            await app(scope, receive, self._take)
        except Exception:
            logger.exception("The route of an MCP tool raised")
        if not self._whole.is_set():
            self.status, self.headers, self.body, self.size = 500, Headers(()), bytearray(), 0

    async def _take(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status, self.headers = message["status"], Headers(message.get("headers", ()))
        elif message["type"] == "http.response.body":
            piece = message.get("body", b"")
            self.size += len(piece)
            if self.is_too_large:
                self.body.clear()
            else:
                self.body += piece
            if not message.get("more_body"):
                self._whole.set()
