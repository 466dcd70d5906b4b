"""Sends a request through an app's middleware, as far as a function instead of a handler.

So `identify` finds what that middleware gives a handler, such as a session or a user, and a caller
whom the middleware turns away gets the app's own answer.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from longrun.http.refusals import TurnedAway
from longrun.http.reply import NO_STORE

T = TypeVar("T")
# In a probe's scope: the ASGI app that answers at the inner end of the middleware.
PROBE = "longrun.probe"


async def answer_of(app: Any, request: Any, own: Mapping[str, Any]) -> TurnedAway:
    """What an ASGI app answers to a copy of the request, with `own` in its scope."""
    scope = {**request.native, **own}
    scope["state"] = dict(scope.get("state", ()))
    # The answer may be sent again, so it is neither compressed nor sent from a file.
    scope["headers"] = [it for it in scope["headers"] if it[0].lower() != b"accept-encoding"]
    extensions = scope.get("extensions") or {}
    scope["extensions"] = {name: it for name, it in extensions.items() if "response" not in name}
    start: dict[str, Any] = {}
    body = bytearray()

    async def send(message: Mapping[str, Any]) -> None:
        if message["type"] == "http.response.start":
            start.update(message)
        body.extend(message.get("body", b""))

    await app(scope, request.peeking(), send)
    if start["status"] >= 500:
        raise RuntimeError(f"the app answered {start['status']} when asked who is calling")
    return TurnedAway(start["status"], start.get("headers", ()), bytes(body))


async def answer_nothing(send: Any) -> None:
    await send({"type": "http.response.start", "status": 204, "headers": [NO_STORE]})
    await send({"type": "http.response.body", "body": b""})


async def ask_inside(
    app: Any, request: Any, ask: Callable[[], Awaitable[T]], own: Mapping[str, Any] = {}
) -> T:
    found: list[T] = []
    errors: list[Exception] = []

    async def inner_end(scope: Any, receive: Any, send: Any) -> None:
        outer = request.native
        request.native = {**scope, **{name: outer[name] for name in own if name in outer}}
        try:
            found.append(await ask())
        except Exception as error:  # The middleware must still close what it opened.
            errors.append(error)
        finally:
            request.native = outer
        await answer_nothing(send)

    answer = await answer_of(app, request, {**own, PROBE: inner_end})
    if not found:
        raise errors[0] if errors else answer
    return found[0]
