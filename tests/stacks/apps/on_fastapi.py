"""Starlette's views on FastAPI, with `BaseHTTPMiddleware` on both sides of longrun."""

import sqlite3
from contextlib import closing
from typing import Annotated

from fastapi import Depends, FastAPI, Request, Response
from fastapi.middleware.gzip import GZipMiddleware

from longrun.asgi import LongrunMiddleware
from tests.stacks.apps import on_starlette, work
from tests.stacks.apps.cors import asgi_cors

longrun = work.policy()
app = FastAPI()


def open_database():
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
        yield database


@app.post("/{lane}/query")
def query(task: str, database: Annotated[sqlite3.Connection, Depends(open_database)]):
    return Response(work.Task(task).query(database.cursor()))


for name, view in on_starlette.VIEWS.items():
    if name != "query":
        view.__annotations__["request"] = Request
        app.post(f"/{{lane}}/{name}")(view)


async def relay(request, call_next):
    return await call_next(request)


app.add_middleware(GZipMiddleware)
app.middleware("http")(relay)
app.middleware("http")(relay)
app.add_middleware(LongrunMiddleware, longrun=longrun)
app.middleware("http")(relay)
app.add_middleware(asgi_cors, longrun)
app.add_middleware(work.asgi_request_ids)
