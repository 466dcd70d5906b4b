"""Middleware that takes a tenant out of the path, on either side of longrun."""

import threading
from contextvars import ContextVar
from functools import wraps

import flask
import pytest
from django.http import HttpResponse
from django.urls import path
from fastapi import FastAPI
from fastapi.testclient import TestClient
from werkzeug.test import Client

import longrun.fastapi
import longrun.flask
from longrun import (
    Caller,
    ConfigError,
    Kind,
    Limit,
    Longrun,
    Route,
    as_job,
    asgi,
    current_job,
    limited,
    step,
)
from longrun.django import get_asgi_application, get_wsgi_application
from longrun.testing import crash_at
from tests.frameworks.serving import django_site
from tests.native.calls import SOON, WAIT, longrun_with, seen

TENANT = ContextVar("tenant", default="nobody")
TENANTS = ("north", "south")
KEYED = {"Idempotency-Key": "the-key"}
STYLES = ["path", "raw path too", "mount"]


class AsgiTenants:
    def __init__(self, app, style="path", is_strict=False):
        self.app, self.style, self.is_strict = app, style, is_strict

    async def __call__(self, scope, receive, send):
        if scope["type"] == "http":
            name = scope["path"].split("/")[1]
            assert name in TENANTS or not self.is_strict
            TENANT.set(name if name in TENANTS else "nobody")
            if name in TENANTS and self.style == "mount":
                scope["root_path"] = f"/{name}"
            elif name in TENANTS:
                scope["path"] = scope["path"].removeprefix(f"/{name}")
                if self.style == "raw path too":
                    scope["raw_path"] = scope["path"].encode()
        await self.app(scope, receive, send)


def wsgi_tenants(app, style="path"):
    def middleware(environ, start_response):
        name = environ["PATH_INFO"].split("/")[1]
        TENANT.set(name if name in TENANTS else "nobody")
        if name in TENANTS:
            environ["PATH_INFO"] = environ["PATH_INFO"].removeprefix(f"/{name}")
            environ["SCRIPT_NAME"] += f"/{name}" if style == "mount" else ""
        return app(environ, start_response)

    return middleware


@pytest.fixture
def lr(cleanup):
    limits, secret = [Limit("100/hour")], "a secret that is long enough"
    made = Longrun("memory://", identify=lambda _: Caller("a", "b"), limits=limits, secret=secret)
    cleanup.callback(made.close)
    return made


@pytest.fixture
def export():
    @as_job(Kind("export", resumable=True))
    def export():
        export.tenants.append(TENANT.get())
        step("charge", int)
        assert export.gate.wait(20)
        step("last", int)
        return {"tenant": TENANT.get(), "attempt": current_job().attempt}

    export.tenants, export.gate = [], threading.Event()
    export.gate.set()
    return export


def installed(lr, export, *middleware, outside=(), **options):
    app = FastAPI()
    app.post("/exports")(export)
    app.post("/search")(limited("2/hour")(lambda: "found"))
    app.post("/other")(lambda: "done")
    longrun.fastapi.install(app, lr, outside=outside)
    for it in middleware:
        app.add_middleware(it, **options)
    return app


@pytest.mark.parametrize("style", STYLES)
def test_inside_install_a_request_is_refused_if_it_would_escape_its_rules(lr, export, style):
    with TestClient(installed(lr, export, AsgiTenants, style=style)) as client:
        for sent in ("/north/exports", "/north/search"):
            with pytest.raises(ConfigError, match=rf"'POST {sent}' into .* outside="):
                client.post(sent)
        assert client.post("/north/other").status_code == 200
    assert not export.tenants


def test_inside_install_a_job_of_one_kind_is_not_led_to_anothers_handler(lr, export, caplog):
    app = installed(lr, export, AsgiTenants)
    app.post("/north/exports")(as_job()(lambda: "another kind"))
    app.post("/south/exports")(export)
    with TestClient(app) as client:
        assert client.post("/north/exports").status_code == 500
        assert "outside=" in caplog.text and not export.tenants
        assert client.post("/south/exports").json()["tenant"] == "south"


def test_inside_install_patterns_may_name_the_path_as_it_is_sent(export, cleanup):
    routes = [Route("POST /{tenant}/exports"), Route("POST /other")]
    lr = longrun_with(routes=routes, check_routes=False, secret="a secret that is long enough")
    cleanup.callback(lr.close)
    with TestClient(installed(lr, export, AsgiTenants)) as client:
        assert "X-Job-Id" in client.post("/north/exports").headers
        with pytest.raises(ConfigError, match="outside="):
            client.post("/north/other")


@pytest.mark.parametrize("style", STYLES)
def test_outside_install_a_job_is_polled_and_resumed_in_its_tenant(lr, export, style):
    app = installed(lr, export, AsgiTenants, outside=[AsgiTenants], style=style)
    export.gate.clear()
    with TestClient(app) as client, crash_at(lr, "last"):
        first = client.post("/north/exports", headers=SOON | KEYED)
        assert (first.status_code, seen(first)) == (202, (True, 99))
        assert first.headers["Location"].startswith("/north/") == (style == "mount")
        export.gate.set()
        polled = client.get(first.headers["Location"], headers=WAIT)
        assert polled.json() == {"tenant": "north", "attempt": 2}
        assert client.post("/north/%65xports", headers=KEYED).json() == polled.json()
        other = client.post("/south/exports", headers=KEYED)
        assert other.status_code == 409 and "path" in other.json()["message"]
    assert export.tenants == ["north", "north"]


def test_what_stands_outside_a_rewriter_stays_there_and_runs_once(lr, export):
    heard = []

    async def override_method(request, call_next):
        request.scope["method"] = "POST"
        return await call_next(request)

    app = installed(lr, export, outside=[override_method])
    app.middleware("http")(override_method)

    @app.middleware("http")
    async def audit(request, call_next):
        heard.append(request.method)
        return await call_next(request)

    with TestClient(app) as client:
        assert "X-Job-Id" in client.put("/exports").headers
    assert heard == ["PUT"]


def test_outside_must_list_the_apps_own_middleware(lr, export):
    with pytest.raises(ConfigError, match="must be a list"):
        installed(lr, export, outside=AsgiTenants)
    with pytest.raises(ConfigError, match=r"AsgiTenants.*no middleware of this app"):
        TestClient(installed(lr, export, outside=[AsgiTenants])).post("/other")


def django_tenants(get_response):
    def middleware(request):
        request.path_info = request.path_info.removeprefix("/north")
        return get_response(request)

    return middleware


@pytest.mark.parametrize("interface", ["wsgi", "asgi"])
def test_djangos_middleware_leads_past_no_mark(interface, cleanup, caplog):
    lr = longrun_with(routes=[Route("POST /other")])
    cleanup.callback(lr.close)
    marked = path("exports", as_job()(lambda request: HttpResponse()))
    other = path("other", lambda request: HttpResponse())
    with django_site(marked, other, MIDDLEWARE=[f"{__name__}.django_tenants"]):
        is_wsgi = interface == "wsgi"
        client = (
            Client(get_wsgi_application(lr)) if is_wsgi else TestClient(get_asgi_application(lr))
        )
        paths = ("/exports", "/north/exports", "/north/other")
        assert [client.post(it).status_code for it in paths] == [200, 500, 200]
    assert "wsgi.py or asgi.py" in caplog.text


@pytest.mark.parametrize("wrap", [lambda inner: lambda it: it, wraps])
def test_a_closure_around_flasks_wsgi_app_leads_past_no_mark(lr, export, wrap, caplog):
    app = flask.Flask(__name__)
    app.secret_key = "a secret that is long enough"
    app.post("/exports")(export)
    app.wsgi_app = wrap(app.wsgi_app)(wsgi_tenants(app.wsgi_app))
    longrun.flask.install(app, lr)
    assert app.test_client().post("/north/exports").status_code == 500
    assert "call install(app, lr) before" in caplog.text and not export.tenants
    assert "X-Job-Id" in app.test_client().post("/exports").headers


@pytest.mark.parametrize("style", STYLES)
def test_outside_longrun_a_job_resumes_in_its_tenant(lr, export, style):
    app = FastAPI()
    app.post("/exports")(export)
    app.add_middleware(asgi.LongrunMiddleware, longrun=lr)
    app.add_middleware(AsgiTenants, style=style)
    with TestClient(app) as client, crash_at(lr, "last"):
        answer = client.post("/north/exports", headers=KEYED)
        assert answer.json() == {"tenant": "north", "attempt": 2}
        if style != "raw path too":
            assert client.post("/south/exports", headers=KEYED).status_code == 409


def on_flask(lr, export):
    app = flask.Flask(__name__)
    app.post("/exports")(export)
    longrun.flask.install(app, lr)
    return app


@pytest.mark.parametrize("base_url", ["http://localhost", "http://localhost/api"])
@pytest.mark.parametrize("style", ["path", "mount"])
def test_around_flasks_wsgi_app_a_job_resumes_in_its_tenant(lr, export, style, base_url):
    app = on_flask(lr, export)
    app.wsgi_app = wsgi_tenants(app.wsgi_app, style)
    client = app.test_client()
    with crash_at(lr, "last"):
        answer = client.post("/north/exports", base_url=base_url, headers=KEYED)
    assert answer.json == {"tenant": "north", "attempt": 2}
    assert client.post("/south/exports", base_url=base_url, headers=KEYED).status_code == 409


@pytest.mark.parametrize("why", ["around FastAPI", "no lifespan", "around Flask", "no URI"])
def test_where_the_rewriting_cannot_be_repeated_only_a_repeat_resumes(lr, export, cleanup, why):
    def without_uri(environ, start_response):
        del environ["RAW_URI"], environ["REQUEST_URI"]
        return app(environ, start_response)

    if why == "around FastAPI":
        client = cleanup.enter_context(TestClient(AsgiTenants(installed(lr, export))))
    elif why == "no lifespan":
        app, inner = FastAPI(), FastAPI()
        inner.post("/exports")(export)
        app.mount("/", asgi.LongrunMiddleware(inner, lr))
        app.add_middleware(AsgiTenants, style="raw path too")
        client = cleanup.enter_context(TestClient(app))
    elif why == "around Flask":
        client = Client(wsgi_tenants(on_flask(lr, export)))
    else:
        app = on_flask(lr, export)
        app.wsgi_app, client = wsgi_tenants(app.wsgi_app), Client(without_uri)
    with crash_at(lr, "last"):
        first = client.post("/north/exports", headers=KEYED)
    assert first.status_code == 500 and "rewrites" in first.text
    assert client.post("/north/exports", headers=KEYED).status_code == 200
    assert export.tenants == ["north", "north"]
