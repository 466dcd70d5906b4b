"""A FastAPI app with tools, whose exports end when a test lets them."""

import threading
from contextlib import contextmanager

import anyio
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel

from longrun import Kind, Longrun, Route, bearer_token, progress
from longrun.mcp import McpMiddleware, Tool
from tests.integrations.serving import served

TOKENS = {"acme-1": "acme", "acme-2": "acme", "other-1": "other"}
CSV = "name\nCafé Zoë\n"


class Export(BaseModel):
    rows: int = 1
    hold: bool = False


class Answer(BaseModel):
    status: int = 200
    body: str = ""  # Each character stands for one byte.
    headers: dict[str, str] = {}


TOOLS = [
    Tool("export", "POST /exports", "Export rows as CSV.", arguments=Export),
    Tool("answer", "POST /answers", arguments=Answer),
    Tool("look", "GET /echo/{name}/end", query=["q", "tags"]),
    Tool("change", "PUT /echo/<name>/end", arguments=Export, query="q"),
    Tool("crash", "GET /crash"),
]


class Shop:
    def __init__(self, store="memory://", kind=None, mcp=None, **settings):
        self.runs = 0
        self.done = 1
        self.finish = threading.Event()
        routes = [Route("POST /exports", kind or Kind("export")), Route("POST /answers")]
        self.longrun = Longrun(store, identify=bearer_token(TOKENS), routes=routes, **settings)
        self.app = app = FastAPI()
        app.add_middleware(McpMiddleware, longrun=self.longrun, tools=TOOLS, **mcp or {})
        app.post("/exports")(self._export)
        app.post("/answers")(_answer)
        app.api_route("/echo/{name}/end", methods=["GET", "PUT"])(_echo)
        app.get("/crash")(_crash)

    @contextmanager
    def open(self, app=None, **options):
        with served(app or self.app, **options) as self.url:
            try:
                yield self
            finally:
                self.finish.set()

    async def _export(self, export: Export):
        self.runs += 1
        while export.hold and not self.finish.is_set():
            progress(self.done, 10, label="Loading")
            await anyio.sleep(0.005)
        return Response(CSV * export.rows, media_type="text/csv")


async def _answer(answer: Answer):
    return Response(answer.body.encode("latin-1"), answer.status, answer.headers)


async def _echo(name: str, request: Request):
    return {
        "name": name,
        "query": request.query_params.multi_items(),
        "body": (await request.body()).decode(),
        "headers": dict(request.headers),
        "client": request.client.host,
    }


async def _crash():
    raise RuntimeError("the password is hunter2")
