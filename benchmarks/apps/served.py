"""An app for the rows that need a real server, with the policies that they serve it under."""

import asyncio
import gc
import time

from starlette import routing
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp

from benchmarks.harness.processes import served_store
from benchmarks.workload import service
from longrun import Kind, Limit, Route, bearer_token, progress
from longrun.asgi import LongrunMiddleware


async def _sleep(request: Request) -> Response:
    progress(0)
    await asyncio.sleep(float(request.query_params["seconds"]))
    return JSONResponse({"endedAt": time.time()})


async def _echo(request: Request) -> Response:
    return Response(await request.body())


_APP = Starlette(
    routes=[
        routing.Route("/sleep", _sleep, methods=["POST"]),
        routing.Route("/echo", _echo, methods=["POST"]),
        routing.Route("/plain", _echo, methods=["POST"]),
    ]
)


def _routes(kind: Kind) -> list[Route]:
    return [Route("POST /sleep", kind), Route("POST /echo", kind)]


def with_room_for_a_crowd() -> ASGIApp:
    routes = _routes(Kind("work", max_running=100_000))
    return LongrunMiddleware(
        _APP, service(served_store(), routes=routes, max_jobs=100_000, drain=0)
    )


def with_rare_collections() -> ASGIApp:
    gc.set_threshold(700, 10, 1000)
    return with_room_for_a_crowd()


def with_a_short_wait() -> ASGIApp:
    return LongrunMiddleware(_APP, service(served_store(), routes=_routes(Kind("work")), wait=0.3))


def with_short_lifetimes() -> ASGIApp:
    async def own_account(token: str) -> str:
        return token

    longrun = service(
        served_store(),
        identify=bearer_token(own_account),
        routes=_routes(Kind("work", keep=5, remember=5, cancellable=True)),
        limits=[Limit("1000/second"), Limit("5/second", on="POST /plain")],
    )
    return LongrunMiddleware(_APP, longrun)
