import sqlite3
from contextlib import closing

from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Route

from longrun.asgi import LongrunMiddleware
from tests.stacks.apps import work
from tests.stacks.apps.cors import asgi_cors


def task_of(request):
    return work.Task(request.query_params["task"])


def binary(request):
    response = StreamingResponse(iter(work.BINARY_CHUNKS))
    for number, link in enumerate(work.LINKS):
        response.headers.append("Link", link)
        response.set_cookie(f"cookie{number}", "value")
    return response


def query(request):
    with closing(sqlite3.connect(":memory:")) as database:
        return Response(task_of(request).query(database.cursor()))


async def wait(request):
    return Response(await task_of(request).wait())


async def echo(request):
    return Response(await request.body())


VIEWS = {
    "block": lambda request: Response(task_of(request).block()),
    "deaf": lambda request: Response(task_of(request).block(deaf=True)),
    "wait": wait,
    "stream": lambda request: StreamingResponse(task_of(request).stream()),
    "broken": lambda request: StreamingResponse(task_of(request).broken_stream()),
    "background": lambda request: StreamingResponse(
        iter([b"done"]),
        # Behind `BaseHTTPMiddleware`, as on FastAPI here, only a length shows that it is whole.
        headers={"Content-Length": "4"} if isinstance(request.app, FastAPI) else None,
        background=BackgroundTask(task_of(request).afterwards),
    ),
    "binary": binary,
    "file": lambda request: FileResponse(work.FILE),
    "text": lambda request: Response(work.TEXT, media_type="text/plain"),
    "status": lambda request: Response(status_code=int(request.query_params["code"])),
    "echo": echo,
    "query": query,
}

longrun = work.policy()
bare = Starlette(
    routes=[Route(f"/{{lane}}/{name}", view, methods=["POST"]) for name, view in VIEWS.items()],
    middleware=[Middleware(GZipMiddleware)],
)
app = work.asgi_request_ids(asgi_cors(LongrunMiddleware(bare, longrun), longrun))
