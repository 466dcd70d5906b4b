"""What a resumed request still has, in each framework."""

import time
from contextvars import ContextVar

import anyio
import flask
import pytest
from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.db import connections, transaction
from django.http import JsonResponse
from django.test import override_settings
from django.urls import path, reverse, set_script_prefix
from fastapi import FastAPI, Request
from fastapi.testclient import TestClient
from starlette.authentication import AuthCredentials, AuthenticationBackend, SimpleUser
from starlette.middleware.authentication import AuthenticationMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import PlainTextResponse
from werkzeug.exceptions import NotFound
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.middleware.proxy_fix import ProxyFix

from longrun import (
    ConfigError,
    Kind,
    Longrun,
    Route,
    asgi,
    astep,
    current_job,
    single_account,
    step,
    wsgi,
)
from longrun import django as longrun_django
from longrun.testing import crash_at
from tests.frameworks.serving import django_site
from tests.http.harness.api import ALICE, KEY

TENANT = ContextVar("tenant")
SECRET = "a secret that is long enough"


@pytest.fixture
def make_longrun(cleanup):
    def make(**settings):
        routes = [Route("POST /exports", Kind("export", resumable=True))]
        longrun = Longrun("memory://", identify=single_account(), routes=routes, **settings)
        cleanup.callback(longrun.close)
        return longrun

    return make


def export(**seen):
    step("charge", int)
    step("last", int)
    return {"attempt": current_job().attempt, **seen}


class ByHeader(AuthenticationBackend):
    async def authenticate(self, connection):
        return AuthCredentials(), SimpleUser(connection.headers["x-user"])


def fastapi_app():
    app = FastAPI()

    @app.post("/exports")
    def exports(order: dict, request: Request):
        url = str(request.url_for("exports"))
        return export(order=order, user=request.user.username, url=url, tenant=TENANT.get(None))

    return app


@pytest.mark.parametrize("side", ["inside", "outside"])
@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_fastapi_keeps_its_user_and_prefix(make_longrun, side, backend):
    app, longrun = fastapi_app(), make_longrun(secret=SECRET)
    layers = [
        lambda: app.add_middleware(AuthenticationMiddleware, backend=ByHeader()),
        lambda: app.add_middleware(asgi.LongrunMiddleware, longrun=longrun),
    ]
    for add in layers if side == "inside" else reversed(layers):
        add()
    app.add_middleware(GZipMiddleware, minimum_size=1)

    @app.middleware("http")
    async def choose_tenant(request, call_next):
        TENANT.set("north")
        response = await call_next(request)
        response.headers.append("X-Outer", "once")
        return response

    with TestClient(app, root_path="/api", backend=backend) as client, crash_at(longrun, "last"):
        answer = client.post("/api/exports", json={"a": 1}, headers={"X-User": "ann"})
    assert answer.headers["X-Outer"] == "once"
    assert answer.json() == {
        "attempt": 2,
        "order": {"a": 1},
        "user": "ann",
        "url": "http://testserver/api/exports",
        "tenant": "north",
    }


def test_a_mounted_app_is_entered_through_the_app_around_it(make_longrun):
    parent, longrun = FastAPI(), make_longrun(secret=SECRET)
    parent.add_middleware(AuthenticationMiddleware, backend=ByHeader())
    app = FastAPI()

    @app.post("/exports")
    def exports(request: Request):
        return export(user=request.user.username, prefix=request.scope["root_path"])

    parent.mount("/v1", asgi.LongrunMiddleware(app, longrun))
    with TestClient(parent) as client, crash_at(longrun, "last"):
        answer = client.post("/v1/exports", json={}, headers={"X-User": "ann"}).json()
    assert answer == {"attempt": 2, "user": "ann", "prefix": "/v1"}


def test_middleware_outside_may_turn_a_job_away_but_not_time_it_out(make_longrun):
    async def lifespan(app):
        yield {"pool": object}

    app, longrun, valid = FastAPI(lifespan=lifespan), make_longrun(secret=SECRET), {"old"}
    app.add_middleware(asgi.LongrunMiddleware, longrun=longrun)

    @app.middleware("http")
    async def guard(request, call_next):
        if current_job() and not valid:
            return PlainTextResponse("expired", 401)
        with anyio.move_on_after(0.05 if current_job() else None):
            return await call_next(request)
        return PlainTextResponse("slow", 504)

    @app.post("/exports")
    async def exports(request: Request):
        await astep("charge", valid.clear)
        await astep("last", time.sleep, 0.15)
        return [current_job().attempt, request.state.pool is object]

    with TestClient(app) as client:
        with crash_at(longrun, "last"):
            assert "401" in client.post("/exports", headers={"Idempotency-Key": KEY}).text
        valid.add("new")
        with crash_at(longrun, "last"):
            again = client.post("/exports", headers={"Idempotency-Key": KEY})
    assert again.json() == [4, True]


class Prefix:
    def __init__(self, app):
        self.app = app

    def __call__(self, environ, start_response):
        if not environ["PATH_INFO"].startswith("/api/"):
            return NotFound()(environ, start_response)
        moved = {"SCRIPT_NAME": "/api", "PATH_INFO": environ["PATH_INFO"][4:]}
        return self.app(environ | moved, start_response)


def never(environ, start_response):
    raise AssertionError("the request reached another app")


@pytest.mark.parametrize(
    ("mount", "sent"),
    [
        (lambda app: app, {"path": "/exports", "base_url": "http://localhost/api"}),
        (lambda app: ProxyFix(app, x_prefix=1), {"path": "/exports"}),
        (lambda app: DispatcherMiddleware(never, {"/api": app}), {"path": "/api/exports"}),
        (Prefix, {"path": "/api/exports"}),
    ],
    ids=["server", "proxy", "dispatcher", "middleware"],
)
def test_flask_keeps_its_user_and_prefix_and_supplies_the_secret(make_longrun, mount, sent):
    app, longrun = flask.Flask(__name__), make_longrun()
    app.secret_key = SECRET
    inner = mount(wsgi.LongrunMiddleware(app.wsgi_app, longrun))

    def log_in(environ, start_response):
        return inner(environ | {"user": SimpleUser(environ["HTTP_X_USER"])}, start_response)

    log_in.app, app.wsgi_app = inner, log_in

    @app.post("/exports")
    def exports():
        user, url = flask.request.environ["user"].username, flask.url_for("exports")
        return export(user=user, url=url, form=flask.request.form["a"])

    headers = {"X-User": "ann", "X-Forwarded-Prefix": "/api"}
    with crash_at(longrun, "last"):
        answer = app.test_client().post(**sent, data={"a": "1"}, headers=headers)
    assert answer.json == {"attempt": 2, "user": "ann", "url": "/api/exports", "form": "1"}


@pytest.mark.parametrize("key", [None, "dev"])
def test_flask_without_a_good_secret_key_needs_a_secret(make_longrun, key):
    app = flask.Flask(__name__)
    app.secret_key = key
    app.post("/exports")(export)
    app.wsgi_app = wsgi.LongrunMiddleware(app.wsgi_app, make_longrun())
    with pytest.raises(ConfigError, match="secret="):
        app.test_client().post("/exports")


def user_from_header(get_response):
    def middleware(request):
        request.user = request.headers["Authorization"]
        return get_response(request)

    return middleware


@pytest.mark.parametrize("interface", ["wsgi", "asgi"])
def test_django_keeps_its_user_and_prefix_and_supplies_the_secret(
    make_longrun, cleanup, serve, interface
):
    def view(request):
        return JsonResponse(export(user=request.user, url=reverse("exports")))

    settings = {"MIDDLEWARE": [f"{__name__}.user_from_header"], "FORCE_SCRIPT_NAME": "/api"}
    cleanup.enter_context(django_site(path("exports", view, name="exports"), **settings))
    cleanup.callback(set_script_prefix, "/")
    longrun = make_longrun()
    api = serve(getattr(longrun_django, f"get_{interface}_application")(longrun), longrun)
    with crash_at(longrun, "last"):
        answer = api.post("/exports").json()
    assert answer == {"attempt": 2, "user": f"Bearer {ALICE}", "url": "/api/exports"}


def test_djangos_fallback_keys_open_what_an_older_key_sealed(make_longrun, cleanup):
    cleanup.enter_context(django_site(path("exports", JsonResponse)))

    def seal():
        host = wsgi.LongrunMiddleware(WSGIHandler(), make_longrun())._host
        host.prepare()
        return host.site.seal

    sealed = seal().close(b"request", "job", 0)
    with override_settings(SECRET_KEY=SECRET, SECRET_KEY_FALLBACKS=["for these tests alone"]):
        assert seal().open(sealed, "job", 0) == b"request"


@pytest.mark.parametrize("interface", ["wsgi", "asgi"])
def test_a_step_refuses_atomic_requests(make_longrun, cleanup, serve, monkeypatch, interface):
    def view(request):
        try:
            return JsonResponse({"result": step("charge", transaction.atomic(int))})
        except ConfigError as error:
            return JsonResponse({"error": str(error)})

    exempt = transaction.non_atomic_requests(lambda request: view(request))
    cleanup.enter_context(django_site(path("exports", view), path("exempt", exempt)))
    monkeypatch.setitem(connections.settings["default"], "ATOMIC_REQUESTS", True)
    kind = Kind("export", resumable=True)
    routes = [Route("POST /exports", kind), Route("POST /exempt", kind)]
    longrun = Longrun("memory://", identify=single_account(), routes=routes)
    adapter, handler = (wsgi, WSGIHandler) if interface == "wsgi" else (asgi, ASGIHandler)
    api = serve(adapter.LongrunMiddleware(handler(), longrun), longrun)
    assert "non_atomic_requests" in api.post("/exports").json()["error"]
    assert api.post("/exempt").json() == {"result": 0}
