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
        runtime = current_runtime()
        unread: list[Message] = [await receive()]
        try:
            await self._engine.open(runtime)
        except StoreMisconfigured as error:
            await send({"type": "lifespan.startup.failed", "message": f"longrun: {error}"})
            raise
        self.will_drain = True
        app_takes_part = False

        async def receive_after_drain() -> Message:
            message: Message = unread.pop() if unread else await receive()
            if message["type"] == "lifespan.shutdown":
                await self._engine.shutdown.close(runtime)
                self._engine.runner.accepting = True  # Tests start one app again and again.
            return message

        async def send_for_app(message: Message) -> None:
            nonlocal app_takes_part
            app_takes_part = True
            await send(message)

        try:
            await self._app(scope, receive_after_drain, send_for_app)
        except Exception:
            # An app refuses the protocol, as Django does, by raising before it reads anything.
            if app_takes_part or not unread:
                raise
        if not app_takes_part:
            unread.clear()
            await send({"type": "lifespan.startup.complete"})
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
