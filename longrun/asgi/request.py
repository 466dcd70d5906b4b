"""An ASGI request."""

from typing import Any

import anyio

from longrun.asgi.types import Message, Receive, Scope
from longrun.core.outcome import Header
from longrun.http.request import Request, Site, join_repeats
from longrun.http.stored_request import plain_part
from longrun.runtime.base import Signal
from longrun.runtime.loops import current_runtime

# What a server already knows reaches us in this many turns of the loop, through middleware too.
_TURNS_TO_HEAR = 32
ORIGIN = "longrun.origin"  # In a scope: a copy of it, as it came to the app's outermost layer.
SENT_PATH = "longrun.sent_path"  # And its `raw_path` there, where `install` has noted that.
_NOT_STORED = ("headers", "extensions", ORIGIN)


class AsgiRequest(Request):
    peeked: list[Message] | None = None  # What has been taken from the server, and is still unread.

    def __init__(self, site: Site, scope: Scope, receive: Receive, method: str, path: str) -> None:
        self.site = site
        self.native = scope
        self._receive = receive
        self.method = method
        self.path = path
        self.runtime = current_runtime()
        pairs = scope["headers"]
        if pairs.__class__ is not list:  # The spec allows an iterable that can be read only once.
            pairs = scope["headers"] = list(pairs)
        by_name = dict(pairs)
        if len(by_name) != len(pairs) or not b"".join(by_name).islower():
            by_name = join_repeats(pairs)
        self.by_name = by_name
        self.header = by_name.get
        if b"origin" in by_name:  # For `ask_app`. A job writes to the scope, and to its `state`.
            self._untouched = {**scope, "state": dict(scope.get("state", ()))}

    def scheme(self) -> str:
        return self.native.get("scheme") or "http"

    def raw_query(self) -> bytes:
        return self.native.get("query_string") or b""

    def mount(self) -> str:
        return (self.native.get("root_path") or "").rstrip("/")

    def sent_path(self) -> bytes | None:
        raw: bytes | None = self.native.get(SENT_PATH) or self.native.get("raw_path")
        return None if raw == self.path.encode(errors="replace") else raw

    def peer(self) -> str:
        client = self.native.get("client")
        if not client:
            return ""
        return self.site.proxies.real_peer(client[0], client[1], self.header(b"x-forwarded-for"))

    def plain_data(self) -> dict[str, Any]:
        origin = self.native.get(ORIGIN)
        return _plain_scope(self.native) | ({ORIGIN: _plain_scope(origin)} if origin else {})

    async def receive(self) -> tuple[bytes, bool]:
        message = await (self.receive_again() if self.peeked else self._receive())
        if message["type"] != "http.request":
            raise EOFError
        return message.get("body", b""), message.get("more_body", False)

    async def receive_again(self) -> Message:
        return self.peeked.pop(0) if self.peeked else await self._receive()

    def peeking(self) -> Receive:
        """A `receive` that starts at the top of the body, and leaves it for the next reader."""
        peeked = self.peeked = self.peeked or []
        at = 0

        async def receive() -> Message:
            nonlocal at
            if at == len(peeked):
                peeked.append(await self._receive())
            at += 1
            return peeked[at - 1]

        return receive

    async def peek(self, most: int) -> bytes | None:
        receive, body = self.peeking(), bytearray()
        while (message := await receive())["type"] == "http.request":
            body += message.get("body", b"")
            if len(body) > most:
                break
            if not message.get("more_body"):
                return bytes(body)
        return None

    async def notice_hang_up(self, hung_up: Signal) -> None:
        for _ in range(2):  # A poll's own empty body comes first.
            if (await self._receive())["type"] == "http.disconnect":
                return hung_up.set()
        return None

    async def has_hung_up(self) -> bool:
        hung_up = Signal()
        listener = self.runtime.spawn(self.notice_hang_up(hung_up))
        try:
            for _ in range(_TURNS_TO_HEAR):
                await self.runtime.let_others_run()
        finally:
            listener.cancel()
        return hung_up.is_set

    async def ask_app(self, method: str, path: str, headers: list[Header]) -> list[Header]:
        path = self.mount() + path
        scope = {**self._untouched, "method": method, "path": path, "raw_path": path.encode()}
        scope.update(headers=headers, query_string=b"", state=dict(scope["state"]))
        unread, answered, found = (
            [{"type": "http.request", "body": b"", "more_body": False}],
            anyio.Event(),
            [],
        )

        async def receive() -> Message:
            if unread:
                return unread.pop()
            await answered.wait()
            return {"type": "http.disconnect"}

        async def send(message: Message) -> None:
            if message["type"] == "http.response.start":
                found.extend(message.get("headers", ()))
            elif not message.get("more_body"):
                answered.set()

        await self.site.app(scope, receive, send)
        return found


def _plain_scope(scope: Scope) -> dict[str, Any]:
    scope = {**scope, "state": plain_part(scope.get("state") or {})}
    return plain_part({name: it for name, it in scope.items() if name not in _NOT_STORED})
