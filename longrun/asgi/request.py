"""An ASGI request, and the stand-in for a server that its job talks to."""

from collections.abc import Iterable
from functools import lru_cache

import anyio.to_thread

from longrun.asgi.types import App, Message, Receive, Scope
from longrun.core.record import Body
from longrun.http.capture import Capture
from longrun.http.request import Request, join_repeats
from longrun.runtime.base import Runtime, Signal
from longrun.runtime.loops import current_runtime
from longrun.runtime.spool import CHUNK_BYTES, read_chunk


class AsgiRequest(Request):
    __slots__ = ("_app", "_receive")

    def __init__(self, app: App, scope: Scope, receive: Receive, path: str) -> None:
        self._app = app
        self._receive = receive
        self.native = scope
        self.method = scope["method"]
        self.path = path
        self.runtime = current_runtime()
        pairs = scope["headers"]
        if pairs.__class__ is not list:  # The spec allows an iterable that can be read only once.
            pairs = scope["headers"] = list(pairs)
        by_name = dict(pairs)
        if len(by_name) != len(pairs) or not b"".join(by_name).islower():
            by_name = join_repeats(pairs)
        self.header = by_name.get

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

    async def call_app(self, body: Body, hidden: frozenset[bytes], capture: Capture) -> None:
        scope = dict(self.native)
        if any(map(self.header, hidden)):
            scope["headers"] = [it for it in scope["headers"] if it[0].lower() not in hidden]
        if extensions := scope.get("extensions"):
            # These write to the connection, which a job does not have.
            scope["extensions"] = {
                name: it for name, it in extensions.items() if not name.startswith("http.response.")
            }
        connection = _JobConnection(self.runtime, body, capture)
        # Sync handlers share a pool of threads, so each job brings one more to it.
        threads = _thread_limiter(self.runtime)
        threads.total_tokens += 1
        try:
            await self._app(scope, connection.receive, connection.send)
        finally:
            threads.total_tokens = max(1, threads.total_tokens - 1)
            connection.hang_up()


@lru_cache(maxsize=8)
def _thread_limiter(runtime: Runtime) -> anyio.CapacityLimiter:
    return anyio.to_thread.current_default_thread_limiter()


class _JobConnection:
    """A client that sends its body, takes the whole answer, and only then hangs up."""

    __slots__ = ("_body", "_capture", "_hung_up", "_listeners", "_offset", "_runtime")

    def __init__(self, runtime: Runtime, body: Body, capture: Capture) -> None:
        self._runtime = runtime
        self._body = body
        self._capture = capture
        self._offset: int | None = 0
        self._hung_up = False
        self._listeners: Signal | None = None

    async def receive(self) -> Message:
        offset = self._offset
        if offset is not None:
            chunk = await read_chunk(self._runtime, self._body, offset)
            more = offset + CHUNK_BYTES < len(self._body)
            self._offset = offset + CHUNK_BYTES if more else None
            return {"type": "http.request", "body": chunk, "more_body": more}
        if not self._hung_up:
            self._listeners = self._listeners or Signal()
            await self._runtime.wait(self._listeners)
        return {"type": "http.disconnect"}

    async def send(self, message: Message) -> None:
        capture = self._capture
        if capture.is_whole:
            return
        if message["type"] == "http.response.start":
            capture.start(message["status"], list(message.get("headers", ())))
        elif message["type"] != "http.response.body":
            raise RuntimeError(f"a job cannot send the ASGI message {message['type']!r}")
        elif message.get("more_body"):
            await capture.write(bytes(message.get("body", b"")))
        else:
            await capture.finish(bytes(message.get("body", b"")))
            # The waiting request sends the answer before the app's background work begins.
            await self._runtime.let_others_run()
            self.hang_up()

    def hang_up(self) -> None:
        self._hung_up = True
        if self._listeners is not None:
            self._listeners.set()
