"""An app for the rows that need a real server."""

import asyncio
import gc
import time
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from benchmarks.apps.workload import service
from benchmarks.harness import Store
from benchmarks.harness.processes import Server, serving
from longrun import Kind, Limit, Route, bearer_token, progress
from longrun.asgi import LongrunMiddleware


def served(store: Store, **settings: Any) -> AbstractContextManager[Server]:
    return serving(partial(app_on, store, **settings))


async def _sleep(request: Request) -> Response:
    progress(0)
    await asyncio.sleep(float(request.query_params["seconds"]))
    return JSONResponse({"endedAt": time.time()})


async def _echo(request: Request) -> Response:
    return Response(await request.body())


async def _own_account(token: str) -> str:
    return token


def app_on(store: Store, rare_gc: bool = False, soak: bool = False, **settings: Any) -> object:
    app, kind = Starlette(), Kind("work", max_running=100_000)
    for path, handler in {"/sleep": _sleep, "/echo": _echo, "/plain": _echo}.items():
        app.add_route(path, handler, methods=["POST"])
    if rare_gc:
        gc.set_threshold(700, 10, 1000)
    if soak:
        kind = Kind("work", max_running=100, keep=5, remember=5, cancellable=True)
        settings["identify"] = bearer_token(_own_account)
        settings["limits"] = [Limit("1000/second"), Limit("5/second", on="POST /plain")]
    routes = [Route("POST /sleep", kind), Route("POST /echo", kind)]
    return LongrunMiddleware(app, service(store, routes=routes, **settings))
