import sqlite3
from contextlib import closing

from litestar import Litestar, Request, Response, post
from litestar.background_tasks import BackgroundTask
from litestar.config.compression import CompressionConfig
from litestar.datastructures import Cookie
from litestar.response import File, Stream

from longrun.asgi import LongrunMiddleware
from tests.stacks.apps import work
from tests.stacks.apps.cors import asgi_cors


def binary(request):
    cookies = [Cookie(f"cookie{number}", value="value") for number in range(2)]
    return Stream(work.BINARY_CHUNKS, headers={"Link": ", ".join(work.LINKS)}, cookies=cookies)


def task_of(request):
    return work.Task(request.query_params["task"])


def query(request):
    with closing(sqlite3.connect(":memory:")) as database:
        return Response(task_of(request).query(database.cursor()))


VIEWS = {
    "block": lambda request: Response(task_of(request).block()),
    "deaf": lambda request: Response(task_of(request).block(deaf=True)),
    "stream": lambda request: Stream(task_of(request).stream()),
    "broken": lambda request: Stream(task_of(request).broken_stream()),
    "background": lambda request: Response(
        "done", background=BackgroundTask(task_of(request).afterwards)
    ),
    "binary": binary,
    "file": lambda request: File(work.FILE),
    "text": lambda request: Response(work.TEXT),
    "status": lambda request: Response(b"", status_code=int(request.query_params["code"])),
    "query": query,
}
AS_TEXT = {"status_code": 200, "media_type": "text/plain"}


@post("/{lane:str}/{name:str}", sync_to_thread=True, **AS_TEXT)
def in_thread(request: Request) -> Response:
    return VIEWS[request.path_params["name"]](request)


@post("/{lane:str}/wait", **AS_TEXT)
async def wait(request: Request) -> str:
    return await task_of(request).wait()


@post("/{lane:str}/echo", **AS_TEXT)
async def echo(request: Request) -> bytes:
    return await request.body()


longrun = work.policy()
bare = Litestar([in_thread, wait, echo], compression_config=CompressionConfig("gzip"))
app = work.asgi_request_ids(asgi_cors(LongrunMiddleware(bare, longrun), longrun))
