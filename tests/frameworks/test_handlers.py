"""What a framework says of a job's scope, held against what really happened in the request."""

import asyncio
import functools
import subprocess
import sys
import threading

import litestar
import pytest
from django.core.handlers.asgi import ASGIHandler
from django.http import HttpResponse
from django.urls import path
from django.views import View
from fastapi import APIRouter, FastAPI
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.endpoints import HTTPEndpoint
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response, StreamingResponse
from starlette.routing import Mount, Route

from longrun.frameworks.detection import framework_of
from tests.frameworks.serving import django_site

threads = []


def note(answer):
    threads.append(threading.current_thread())
    return answer


def scope_for(path):
    return {"type": "http", "method": "GET", "path": path, "headers": [], "query_string": b""}


def call(app, path):
    """The scope as the app left it, and whether it ended its answer."""
    scope, unread, sent = scope_for(path), [{"type": "http.request"}], []

    async def receive():
        return unread.pop() if unread else await asyncio.Future()

    async def send(message):
        sent.append(message)

    try:
        asyncio.run(app(scope, receive, send))
    except* ZeroDivisionError:
        pass
    return scope, sent[-1]["type"] == "http.response.body" and not sent[-1].get("more_body")


def behind_a_closure(app):
    async def closure(scope, receive, send):
        await app(scope, receive, send)

    return closure


def pair(answer):
    async def on_loop(request, *_):
        return note(answer())

    return {"async": on_loop, "sync": lambda request, *_: note(answer())}


def on_thread(function):
    @functools.wraps(function)
    async def wrapper(*arguments):
        return await run_in_threadpool(function, *arguments)

    return wrapper


def on_starlette(cleanup):
    routes = []
    for name, it in pair(Response).items():
        endpoint = type("Endpoint", (HTTPEndpoint,), {"get": it})
        routes += [Route(f"/{name}", functools.partial(it)), Route(f"/{name}/other", endpoint)]
    routes.append(Route("/wrapped", on_thread(pair(Response)["sync"])))
    return Starlette(routes=[Mount("/api", Starlette(routes=routes))])


def on_fastapi(cleanup):
    async def on_loop():
        return note("")

    router, app = APIRouter(), FastAPI()
    for name, it in {"async": on_loop, "sync": lambda: note("")}.items():
        router.get(f"/{name}")(it)
        router.get(f"/{name}/other")(functools.partial(it))
    router.get("/wrapped")(on_thread(lambda: note("")))
    app.include_router(router, prefix="/api")
    return app


def on_litestar(cleanup):
    async def on_loop() -> str:
        return note("")

    def blocking() -> str:
        return note("")

    handlers = [
        litestar.get(["/async", "/async/other"])(on_loop),
        litestar.get(["/sync", "/sync/other"], sync_to_thread=True)(blocking),
        litestar.get("/wrapped")(on_thread(blocking)),
    ]
    return litestar.Litestar([litestar.Router("/api", route_handlers=handlers)])


def on_django(cleanup):
    urls = [path("api/wrapped", on_thread(pair(HttpResponse)["sync"]))]
    for name, it in pair(HttpResponse).items():
        view = type("Page", (View,), {"get": it}).as_view()
        urls += [path(f"api/{name}", it), path(f"api/{name}/other", view)]
    cleanup.enter_context(django_site(*urls))
    return ASGIHandler()


@pytest.mark.parametrize("make", [on_starlette, on_fastapi, on_litestar, on_django])
def test_a_handler_is_async_just_if_it_runs_on_the_loop(make, cleanup):
    app = make(cleanup)
    framework, hidden = framework_of(app), framework_of(behind_a_closure(app), {"type": "http"})
    assert framework.stops_by_hang_up == (make is on_django)
    for name in ("async", "async/other", "sync", "sync/other", "wrapped"):
        threads.clear()
        routed, _ = call(app, f"/api/{name}")
        on_loop = threads == [threading.current_thread()]
        assert threads and on_loop == name.startswith("async")
        assert framework.handler_is_async(routed) == on_loop, name
        assert framework.handler_is_async(scope_for(f"/api/{name}")) == on_loop, name
        assert hidden.handler_is_async(routed) == (on_loop and make is not on_django), name


def test_a_bare_app_is_not_taken_for_the_starlette_that_mounts_it():
    said = []

    async def bare(scope, receive, send):
        framework = framework_of(bare, scope)
        said.extend([framework.routes(), framework.handler_is_async(scope)])
        await Response()(scope, receive, send)

    call(Starlette(routes=[Mount("/bare", bare)]), "/bare/x")
    assert said == [None, True]


def broken():
    yield b"half"
    yield 1 / 0


def streaming(**options):
    return Route("/stream", lambda request: StreamingResponse(broken()), **options)


RELAY = [Middleware(BaseHTTPMiddleware, dispatch=lambda request, call_next: call_next(request))]
STREAMS = {
    "plain": lambda: Starlette(routes=[streaming()], middleware=[Middleware(GZipMiddleware)]),
    "plain beside a relay": lambda: Starlette(
        routes=[Mount("/other", routes=[streaming()], middleware=RELAY), streaming()]
    ),
    "app": lambda: Starlette(routes=[streaming()], middleware=RELAY),
    "around": lambda: BaseHTTPMiddleware(Starlette(routes=[streaming()]), **RELAY[0].kwargs),
    "route": lambda: Starlette(routes=[streaming(middleware=RELAY)]),
    "mount": lambda: Starlette(routes=[Mount("", routes=[streaming()], middleware=RELAY)]),
    "mounted app": lambda: Starlette(routes=[Mount("", STREAMS["app"]())]),
    "mounted closure": lambda: Starlette(routes=[Mount("", behind_a_closure(STREAMS["app"]()))]),
    "closure": lambda: behind_a_closure(STREAMS["app"]()),
}


@pytest.mark.parametrize("name", STREAMS)
def test_streams_are_trusted_only_with_no_relay_on_the_way(name):
    app = STREAMS[name]()
    framework = framework_of(app)
    scope, ended = call(app, "/stream")
    assert framework.ends_streams_honestly(scope) == name.startswith("plain")
    assert not (ended and name.startswith("plain"))


def test_no_framework_is_imported_for_the_asking():
    script = (
        "import sys; from longrun.frameworks.detection import framework_of\n"
        "from longrun.frameworks.asgiref import job_context\n"
        "assert framework_of(print).routes() is None and job_context() is None\n"
        "assert not {'asgiref', 'django', 'flask', 'litestar', 'starlette'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
