"""An ASGI request, and how its job calls the app."""

from collections.abc import Iterable

import anyio

from longrun.asgi.connection import JobConnection
from longrun.asgi.threads import JobThreads
from longrun.asgi.types import App, Message, Receive, Scope
from longrun.core.record import Body, Header
from longrun.http.capture import Capture
from longrun.http.request import Request, join_repeats
from longrun.runtime.loops import current_runtime


class AsgiRequest(Request):
    def __init__(self, app: App, scope: Scope, receive: Receive, method: str, path: str) -> None:
        self._app = app
        self._receive = receive
        self.native = scope
        self.method = method
        self.path = path
        self.runtime = current_runtime()
        pairs = scope["headers"]
        if pairs.__class__ is not list:  # The spec allows an iterable that can be read only once.
            pairs = scope["headers"] = list(pairs)
        by_name = dict(pairs)
        if len(by_name) != len(pairs) or not b"".join(by_name).islower():
            by_name = join_repeats(pairs)
        self.header = by_name.get
        if b"origin" in by_name:  # A job writes to its scope, and Litestar to `state` as well.
            self._untouched = {**scope, "state": dict(scope.get("state", ()))}

    def raw_headers(self) -> Iterable[tuple[bytes, bytes]]:
        return self.native["headers"]  # type: ignore[no-any-return]

    def raw_query(self) -> bytes:
        return self.native.get("query_string") or b""

    def mount(self) -> str:
        return (self.native.get("root_path") or "").rstrip("/")

    def peer(self) -> str:
        client = self.native.get("client")
        return client[0] if client else ""

    async def receive(self) -> tuple[bytes, bool]:
        message = await self._receive()
        if message["type"] != "http.request":
            raise EOFError
        return message.get("body", b""), message.get("more_body", False)

    async def ask_app(self, method: str, path: str, headers: list[Header]) -> list[Header]:
        path = self.mount() + path
        scope = {**self._untouched, "method": method, "path": path, "raw_path": path.encode()}
        scope.update(headers=headers, query_string=b"", state=dict(scope["state"]))
        unread, answered, found = [{"type": "http.request"}], anyio.Event(), []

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

    async def call_app(self, body: Body, hidden: frozenset[bytes], capture: Capture) -> None:
        scope = dict(self.native)
        connection = JobConnection(self.runtime, self.native, scope, body, capture)
        if any(map(self.header, hidden)):
            scope["headers"] = [it for it in scope["headers"] if it[0].lower() not in hidden]
        if extensions := scope.get("extensions"):
            # These write to the connection, which a job does not have.
            scope["extensions"] = {
                name: it for name, it in extensions.items() if not name.startswith("http.response.")
            }
        threads, raised = JobThreads(self.runtime), None
        try:
            await self.site.job_app(scope, connection.receive, connection.send)
        except BaseException as error:
            raised = error
            raise
        finally:
            threads.close()
            connection.hang_up()
            if connection.end_is_held:
                await connection.settle_held_end(raised)
            del raised  # Its traceback holds this frame.
