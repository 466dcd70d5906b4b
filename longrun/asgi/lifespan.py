"""Checks the set-up at a server's start, and drains jobs before the app closes what they use."""

from longrun.asgi.types import App, Message, Receive, Scope, Send
from longrun.core.errors import ConfigError
from longrun.frameworks.host import Host
from longrun.frameworks.station import Entrance
from longrun.runtime.loops import current_runtime

_STARTED = "lifespan.startup.complete"


async def serve_lifespan(
    app: App, host: Host, entrance: Entrance, scope: Scope, receive: Receive, send: Send
) -> None:
    """Let the app play as much of the protocol as it will, and play the rest for it."""
    runtime, unread = current_runtime(), [await receive()]
    sent: set[str] = set()
    has_drained = False

    async def receive_after_drain() -> Message:
        nonlocal has_drained
        message: Message = unread.pop() if unread else await receive()
        if message["type"] == "lifespan.shutdown":
            await host.engine.close(runtime, for_good=False)  # Tests start an app again and again.
            has_drained = True
        return message

    async def send_after_checks(message: Message) -> None:
        if message["type"] == _STARTED:  # The app's own start-up may add routes.
            host.prepare(scope)
            host.serve(entrance)
            host.engine.drain_on_stop_signal(before_the_server=False)
        sent.add(message["type"])
        await send(message)

    try:
        await host.engine.open(runtime, for_jobs=bool(host.routes))
        try:
            await app(scope, receive_after_drain, send_after_checks)
        except Exception:
            # An app refuses the protocol, as Django does, by raising before it reads anything.
            if sent or not unread:
                raise
        unread.clear()
        if not sent:
            await send_after_checks({"type": _STARTED})
        if sent <= {_STARTED}:
            if not has_drained:
                await receive_after_drain()
            await send({"type": "lifespan.shutdown.complete"})
    except ConfigError as error:
        if not sent:
            await send({"type": "lifespan.startup.failed", "message": f"longrun: {error}"})
        raise
    finally:
        host.is_ready = False  # A server whose lifespan has raised may carry on without it.
        host.stop_serving()
        host.engine.expect_no_close()
