"""The service on Starlette."""

import contextlib
import inspect
import os
import resource

import anyio
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from longrun.asgi import LongrunMiddleware
from tests.processes.service import LOOK_EVERY, Task, ledger, longrun


async def work(request):
    task = Task(request.url.query)
    while task.is_held():
        await anyio.sleep(LOOK_EVERY)
    return JSONResponse(task.finish())


async def describe(request):
    return JSONResponse({"pid": os.getpid(), "code": inspect.getfile(LongrunMiddleware)})


async def limit_file_size(request):
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(request.query_params.get("bytes", most)), most))
    return JSONResponse({})


@contextlib.asynccontextmanager
async def lifespan(app):
    yield
    ledger.write("app-closed")


routes = [
    Route("/file-size-limit", limit_file_size, methods=["PUT"]),
    Route("/{any:path}", work, methods=["POST"]),
    Route("/{any:path}", describe),
]
app = LongrunMiddleware(Starlette(routes=routes, lifespan=lifespan), longrun)
