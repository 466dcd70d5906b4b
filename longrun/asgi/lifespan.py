"""Drains jobs when an ASGI server stops, before the app closes what they use."""

import signal
import threading
from types import FrameType

from longrun.asgi.types import App, Message, Receive, Scope, Send
from longrun.core.errors import StoreMisconfigured
from longrun.engine.engine import Engine
from longrun.runtime.base import Runtime
from longrun.runtime.loops import current_runtime


class Lifespan:
    def __init__(self, app: App, engine: Engine) -> None:
        self._app = app
        self._engine = engine
        self.will_drain = False

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread: list[Message] = [await receive()]
        try:
            await self._engine.open(current_runtime())
        except StoreMisconfigured as error:
            await send({"type": "lifespan.startup.failed", "message": f"longrun: {error}"})
            raise
        self.will_drain = True
        try:
            await self._relay(scope, unread, receive, send)
        finally:
            self.will_drain = False  # A server whose lifespan has raised may carry on without it.

    async def _relay(
        self, scope: Scope, unread: list[Message], receive: Receive, send: Send
    ) -> None:
        """Let the app play as much of the protocol as it will, and play the rest for it."""
        sent: set[str] = set()
        has_drained = False

        async def receive_after_drain() -> Message:
            nonlocal has_drained
            message: Message = unread.pop() if unread else await receive()
            if message["type"] == "lifespan.shutdown":
                await self._engine.shutdown.close(current_runtime())
                self._engine.runner.accepting = True  # Tests start one app again and again.
                has_drained = True
            return message

        async def send_for_app(message: Message) -> None:
            sent.add(message["type"])
            await send(message)

        try:
            await self._app(scope, receive_after_drain, send_for_app)
        except Exception:
            # An app refuses the protocol, as Django does, by raising before it reads anything.
            if sent or not unread:
                raise
        unread.clear()
        if not sent:
            await send({"type": "lifespan.startup.complete"})
        if sent <= {"lifespan.startup.complete"}:
            if not has_drained:
                await receive_after_drain()
            await send({"type": "lifespan.shutdown.complete"})

    def drain_on_signals(self, runtime: Runtime) -> None:
        """Without a lifespan, drain before the server hears of SIGTERM.

        The interpreter's exit would be too late: uvicorn ends itself with the signal.
        """
        self.will_drain = True
        if threading.current_thread() is not threading.main_thread():
            return
        servers_handler = signal.getsignal(signal.SIGTERM)
        if not callable(servers_handler):
            return

        async def drain_then_stop(number: int) -> None:
            await self._engine.shutdown.drain(runtime)
            servers_handler(number, None)

        def on_signal(number: int, frame: FrameType | None) -> None:
            signal.signal(signal.SIGTERM, servers_handler)  # So a second signal is not held up.
            if runtime.closed:
                servers_handler(number, frame)
            else:
                runtime.soon(lambda: runtime.spawn(drain_then_stop(number)))

        signal.signal(signal.SIGTERM, on_signal)
