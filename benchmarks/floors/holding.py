"""Apps that answer 202 after the `Prefer` header's wait."""

import asyncio

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

_running: set[asyncio.Future[None]] = set()  # The event loop holds its tasks only weakly.


async def _hold(request: Request) -> Response:
    await asyncio.sleep(float(request.headers["prefer"].removeprefix("wait=")))
    return JSONResponse({"status": "running"}, 202)


async def _work(request: Request) -> Response:
    await asyncio.sleep(float(request.query_params["seconds"]))
    return Response()


def bare() -> ASGIApp:
    return Starlette(routes=[Route("/sleep", _hold, methods=["POST"])])


def floor() -> ASGIApp:
    """A handler that goes on after the 202 needs a task of its own, and so outlives its request."""
    app = Starlette(routes=[Route("/sleep", _work, methods=["POST"])])

    async def hold(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        _running.add(asyncio.ensure_future(app(dict(scope), receive, send)))
        return await (await _hold(Request(scope)))(scope, receive, send)

    return hold
