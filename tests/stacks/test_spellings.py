"""However a request is spelled, a job route's handler runs only as a job, under its limits."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import anyio.to_thread
import flask
import litestar
import pytest
from django import urls
from django.http import HttpResponse
from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount
from starlette.routing import Route as StarletteRoute

from longrun import Kind, Limit, Longrun, Route, asgi, bearer_token, current_job, progress, wsgi
from longrun import django as longrun_django
from tests.http.harness import over_http
from tests.http.harness.api import TOKENS, Api
from tests.stacks import django_project, servers

PATTERNS = ["GET /exports", "GET /v1/lists", "GET /export.{format}", "GET /r/{year}-{month}.csv"]
PATHS = ["/exports", "/v1/lists", "/export.json", "/r/2030-01.csv"]
ENDINGS = ["", "/", "//", "%0A", "/%0A", "%0A/", "%0A%0A", "%0D", "%0D%0A", "%20", "%00", "%09"]
ENDINGS += ["%2F", ";a", "/.", "%FF", "%C2%85", "%E2%80%A8", "%3F", "%23"]


def on_starlette(work, longrun):
    """Its oldest supported version, which CI also runs, ignores a final line feed."""

    def view(request):
        return Response(work())

    paths = ["/exports", "/export.{format:str}", "/r/{year:int}-{month}.csv"]
    routes = [StarletteRoute(it, view) for it in paths]
    routes.append(Mount("/v1", routes=[StarletteRoute("/lists/", view)]))
    return servers.on_uvicorn(asgi.LongrunMiddleware(Starlette(routes=routes), longrun))


def on_fastapi(work, longrun):
    app = FastAPI()
    for path in ["/exports", "/v1/lists/", "/export.{format}", "/r/{year}-{month}.csv"]:
        app.add_api_route(path, lambda: work(), methods=["GET", "HEAD"], include_in_schema=False)
    app.add_middleware(asgi.LongrunMiddleware, longrun=longrun)
    return servers.on_uvicorn(app)


def on_litestar(work, longrun):
    """Its placeholders are whole segments."""

    @litestar.route(PATHS, http_method=["GET", "HEAD"])
    async def view() -> str:
        return await anyio.to_thread.run_sync(work)

    app = litestar.Litestar([view], openapi_config=None, logging_config=None)
    return servers.on_uvicorn(asgi.LongrunMiddleware(app, longrun))


def on_flask(work, longrun):
    app = flask.Flask(__name__)
    for path in ["/exports", "/v1/lists/", "/export.<fmt>", "/r/<int:year>-<month>.csv"]:
        app.add_url_rule(path, path, lambda **_: work(), strict_slashes=False)
    app.wsgi_app = wsgi.LongrunMiddleware(app.wsgi_app, longrun)
    return servers.on_waitress(app)


def on_django(work, longrun):
    def view(request, **_):
        return HttpResponse(work())

    app = django_project.serving(view, longrun_django.get_wsgi_application, longrun)
    django_project.urlpatterns[:] = [
        urls.re_path(r"^exports/?$", view),
        urls.re_path(r"^v1/", urls.include([urls.re_path(r"^lists$", view)])),
        urls.path("export.<fmt>", view),
        urls.path("r/<int:year>-<month>.csv", view),
    ]
    return servers.on_gunicorn_gthread(app)


@pytest.fixture(params=[on_starlette, on_fastapi, on_litestar, on_flask, on_django])
def serving(request):
    @contextmanager
    def serving(work):
        routes = [Route(it, Kind("export", max_running=1)) for it in PATTERNS]
        limits = [Limit("9999/hour", on=PATTERNS)]
        longrun = Longrun("memory://", identify=bearer_token(TOKENS), routes=routes, limits=limits)
        with request.param(work, longrun) as port:
            yield Api(longrun, over_http(port))
            longrun.close()

    return serving


def test_every_path_that_reaches_the_handler_is_a_job(serving):
    jobs, reached = [], []

    def work():
        jobs.append(current_job())
        return "done"

    spellings = [path + ending for path, ending in itertools.product(PATHS, ENDINGS)]
    for path in PATHS:
        spellings += [path.replace("/", it) for it in ("//", "/./", "/%0A", "/%2F")]
        spellings += [path.upper(), path.replace("s", "%73")]
    with serving(work) as api:
        for target in spellings:
            jobs.clear()
            answer = api.get(target)
            if jobs:
                reached.append(target)
                assert jobs[0] is not None and answer.header("X-RateLimit-Limit"), target
    assert {"/exports", "/export.json", "/r/2030-01.csv"} < {*reached}


def test_twenty_heads_on_a_get_route_run_one_handler(serving):
    runs, may_end = [], threading.Event()

    def work():
        runs.append(current_job())
        progress()
        may_end.wait(10)
        return "done"

    def head(number):
        return api.request("HEAD", f"/exports?n={number}", prefer="respond-async").status

    with serving(work) as api, ThreadPoolExecutor(20) as threads:
        statuses = sorted(threads.map(head, range(20)))
        may_end.set()
    assert statuses == [202] + [429] * 19
    assert len(runs) == 1 and runs[0] is not None


@pytest.mark.filterwarnings("ignore:The `root_path` parameter")
def test_a_wrapped_fastapis_own_root_path_is_a_mount_prefix():
    app = FastAPI(root_path="/api")
    app.get("/exports")(lambda: None)
    longrun = Longrun("memory://", identify=bearer_token(TOKENS), routes=[Route("GET /exports")])
    with servers.on_uvicorn(asgi.LongrunMiddleware(app, longrun)) as port:
        api = Api(longrun, over_http(port))
        for path in ("/exports", "/api/exports"):
            accepted = api.get(path, prefer="respond-async")
            assert accepted.header("Location") == f"/api/jobs/{accepted.job_id}"
            assert api.get(accepted.header("Location"), prefer="wait=9").status == 200
