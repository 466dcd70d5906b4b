"""Each app has POST /api/export, GET /api/items/{int}, and whatever path a test adds."""

import itertools
import random
import re
import subprocess
import sys
from types import SimpleNamespace

import flask
import litestar
import pytest
import werkzeug.test
from django.conf.urls.i18n import i18n_patterns
from django.core.handlers.wsgi import WSGIHandler
from django.urls import include, path, re_path
from django.views import View
from fastapi import APIRouter, FastAPI
from starlette.applications import Starlette
from starlette.endpoints import HTTPEndpoint
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.testclient import TestClient
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from longrun import Capacity, ConfigError, Limit, Longrun, asgi, single_account, wsgi
from longrun import Route as JobRoute
from longrun.django import get_asgi_application
from longrun.frameworks.detection import framework_of
from longrun.frameworks.routed import routes_at
from longrun.http.route_check import check_routes
from tests.frameworks.serving import django_site, longrun_for


async def handler() -> str:
    return "done"


async def bare(scope, receive, send):
    raise AssertionError


def on_fastapi(extra, cleanup):
    inner, outer, app, mounted = APIRouter(), APIRouter(), FastAPI(), FastAPI()
    inner.post("/export")(handler)
    outer.include_router(inner, prefix="/api")
    app.include_router(outer)
    mounted.get("/{number:int}")(handler)
    app.mount("/api/items", mounted)
    app.get(extra)(handler)
    return app


def on_starlette(extra, cleanup):
    export = type("Export", (HTTPEndpoint,), {"post": handler})
    api = Mount("/api", routes=[Route("/export", export), Route("/items/{n:int}", handler)])
    return Starlette(routes=[api, Route(extra, handler)])


def on_litestar(extra, cleanup):
    api = [litestar.post("/export")(handler), litestar.get("/items/{n:int}")(handler)]
    more = litestar.get(extra.replace("{id}", "{id:str}"))(handler)
    return litestar.Litestar([litestar.Router("/api", route_handlers=api), more])


def in_angles(extra):
    return extra.replace("{id}", "<id>").replace("{rest:path}", "<path:rest>")


def on_flask(extra, cleanup):
    app, api = flask.Flask(__name__), flask.Blueprint("api", __name__)
    api.post("/export")(handler)
    api.get("/items/<int:n>")(handler)
    app.register_blueprint(api, url_prefix="/api")
    app.get(in_angles(extra))(handler)
    return app.wsgi_app


def on_django(extra, cleanup):
    export, read = (type("Page", (View,), {it: handler}).as_view() for it in ("post", "get"))
    api = [path("export/", export), re_path(r"^items/(?P<n>[0-9]+)/?$", read)]
    cleanup.enter_context(django_site(path("api/", include(api)), path(in_angles(extra)[1:], read)))
    return WSGIHandler()


@pytest.fixture(params=[on_fastapi, on_starlette, on_litestar, on_flask, on_django])
def app_with(request, cleanup):
    return lambda extra="/health": request.param(extra, cleanup)


def check(app, *patterns, limits=(), **options):
    longrun = longrun_for(*patterns, limits=limits)
    check_routes(framework_of(app), longrun.routes, longrun.limits, "/jobs", **options)


def test_patterns_that_reach_a_route_or_longruns_own_paths_are_accepted(app_with):
    on = ["/api/*", "HEAD /api/items/7", "DELETE /jobs/{id}", "/mcp/tools/export", "/{any}"]
    patterns = ["POST /api/export", "/api/items/{id}", "GET /api/items/7/"]
    check(app_with(), *patterns, limits=[Limit("1/s", on=on)], own_paths=["/mcp/tools/*"])


@pytest.mark.parametrize("pattern", ["POST /export", "PUT /api/export", "POST /api/export/{id}"])
def test_a_route_that_matches_nothing_is_refused_with_the_nearest(app_with, pattern):
    with pytest.raises(ConfigError, match=r"the nearest is 'POST /api/export/?'"):
        check(app_with(), pattern)


@pytest.mark.parametrize("limit", [Limit("1/s", on="/apj/*"), Capacity(1, on="/apj/*")])
def test_so_is_a_limit_or_a_pool(app_with, limit):
    with pytest.raises(ConfigError, match=re.escape("'/apj/*' matches none")):
        check(app_with(), limits=[limit])


@pytest.mark.parametrize("own", ["/jobs", "/jobs/{id}"])
def test_a_route_under_jobs_path_is_refused(app_with, own):
    with pytest.raises(ConfigError, match="hides the app's route 'GET /jobs"):
        check(app_with(own))


@pytest.mark.parametrize("own", ["/{id}", "/{rest:path}", "/jobs-board"])
def test_a_route_that_merely_could_match_jobs_path_is_not_hidden(app_with, own):
    check(app_with(own), "GET /jobs-board")


def test_opaque_mounts_may_match_anything_and_websockets_are_not_hidden():
    app = Starlette(routes=[Mount("/old", bare), WebSocketRoute("/jobs/feed", handler)])
    check(app, "POST /old/any/thing")
    with pytest.raises(ConfigError):
        check(app, "POST /new")


def test_an_app_may_be_mounted_in_itself(cleanup):
    app = on_fastapi("/health", cleanup)
    app.mount("/v1", app)
    check(app, "POST /api/export", "POST /v1/api/export")


def test_a_typo_is_refused_behind_middleware_too_unless_the_check_is_off(cleanup):
    app = on_fastapi("/health", cleanup)
    app.middleware("http")(lambda request, call_next: call_next(request))
    routes = [JobRoute("POST /v2/export")]
    with pytest.raises(ConfigError, match="check_routes=False"):
        check(app, "POST /v2/export")
    longrun = Longrun("memory://", identify=single_account(), routes=routes, check_routes=False)
    assert "X-Job-Id" in TestClient(asgi.LongrunMiddleware(app, longrun)).post("/v2/export").headers


def test_a_dispatcher_may_serve_any_path(cleanup):
    check(DispatcherMiddleware(on_flask("/health", cleanup), {}), "POST /v2/export")


def test_django_languages(cleanup):
    urls = i18n_patterns(path("report/", handler), path("jobs/", handler))
    locale = ["django.middleware.locale.LocaleMiddleware"]
    with django_site(*urls, MIDDLEWARE=locale, LANGUAGES=[("en", "English"), ("de", "German")]):
        check(WSGIHandler(), "GET /de/report", "GET /{language}/jobs", "GET /report")
        with pytest.raises(ConfigError, match="/de/report/"):
            check(WSGIHandler(), "GET /de/reports")


PIECES = ["a", "b", "/", "/", "?", "*", "+", "|", ".", r"\.", r"\d+", "(?P<n>[^/]+)", "(a|b/)"]
PIECES += [r"([\w-]+)", "([.-9]+)", "(?:a/)", "{2}", "(?=a)", "[a|]"]
PATHS = ["".join(it) for size in range(5) for it in itertools.product("ab1./", repeat=size)]


def test_every_path_that_djangos_regular_expressions_match_is_a_route():
    choose, tried = random.Random(1), 0

    def regex():
        pieces = choose.choices(PIECES, k=choose.randint(0, 3))
        return choose.choice(["^", "^", "^", ""]) + "".join(pieces)

    for _ in range(400):
        outer, inner = regex(), regex() + choose.choice(["$", "/?$", ""])
        try:
            re.compile(outer), re.compile(inner)
        except re.error:
            continue
        leaf = re_path(inner, handler)
        entry = re_path(outer, include([leaf]))
        with django_site(entry):
            routes = framework_of(WSGIHandler()).routes()
        for url in PATHS:
            if (below := entry.pattern.match(url)) and leaf.pattern.match(below[0]):
                assert routes_at(routes, "GET", url), (outer, inner, url)
                tried += 1
    assert tried > 10_000


def test_a_wrong_route_stops_start_up_and_not_construction():
    app = FastAPI()
    app.add_middleware(asgi.LongrunMiddleware, longrun=longrun_for("POST /export"))
    with django_site(path("api/export", handler)):
        for wrong in (app, get_asgi_application(longrun_for("POST /export"))):
            with pytest.raises(ConfigError, match="matches none"), TestClient(wrong):
                pass


def test_under_wsgi_it_stops_the_first_request(cleanup):
    app = wsgi.LongrunMiddleware(on_flask("/health", cleanup), longrun_for("POST /export"))
    with pytest.raises(ConfigError, match="matches none"):
        werkzeug.test.Client(app).get("/health")


def test_routes_that_start_up_adds_count():
    async def lifespan(app):
        app.post("/export")(handler)
        yield

    app = FastAPI(lifespan=lifespan)
    app.add_middleware(asgi.LongrunMiddleware, longrun=longrun_for("POST /export"))
    with TestClient(app) as client:
        assert "x-job-id" in client.post("/export").headers


@pytest.mark.parametrize("how", ["wrapped", "mounted"])
def test_one_longrun_may_wrap_several_apps(how):
    longrun, root, apps = longrun_for("POST /one", "POST /two"), Starlette(), SimpleNamespace()
    for name in ("one", "two"):
        app = FastAPI()
        app.post(f"/{name}")(handler)
        if how == "wrapped":
            setattr(apps, name, asgi.LongrunMiddleware(app, longrun))
        else:
            app.add_middleware(asgi.LongrunMiddleware, longrun=longrun)
            root.mount(f"/{name}", app)
    for name in ("one", "two"):
        app, prefix = (getattr(apps, name), "") if how == "wrapped" else (root, f"/{name}")
        assert "x-job-id" in TestClient(app).post(f"{prefix}/{name}").headers


def test_djangos_system_check(tmp_path):
    (tmp_path / "config.py").write_text(
        "INSTALLED_APPS = ['longrun.django']\n"
        "ROOT_URLCONF, WSGI_APPLICATION = 'shop', 'shop.application'"
    )
    (tmp_path / "shop.py").write_text(
        "from django.urls import path\n"
        "from longrun import Longrun, Route, single_account\n"
        "from longrun.django import get_wsgi_application\n"
        "urlpatterns = [path('api/export', print)]\n"
        "longrun = Longrun('memory://', identify=single_account(), routes=[Route('/export')])\n"
        "application = get_wsgi_application(longrun)"
    )
    command = [sys.executable, "-m", "django", "check", "--settings=config"]
    result = subprocess.run([*command, f"--pythonpath={tmp_path}"], capture_output=True, text=True)
    assert result.returncode == 1
    assert re.search(r"longrun\.E001.*the nearest is '/api/export'", result.stderr), result.stderr
