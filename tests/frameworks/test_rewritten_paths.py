"""Middleware that takes a tenant out of the path, on either side of longrun."""

import threading
from contextvars import ContextVar

import flask
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from werkzeug.test import Client

import longrun.fastapi
import longrun.flask
from longrun import Caller, Kind, Limit, Longrun, as_job, asgi, current_job, limited, step
from longrun.testing import crash_at
from tests.native.calls import SOON, WAIT, seen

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


def installed(lr, export, *middleware, **options):
    app = FastAPI()
    app.post("/exports")(export)
    longrun.fastapi.install(app, lr)
    for it in middleware:
        app.add_middleware(it, **options)
    return app


@pytest.mark.parametrize("style", STYLES)
def test_inside_install_a_job_is_polled_and_resumed_under_its_prefix(lr, export, style):
    app = installed(lr, export, AsgiTenants, style=style, is_strict=True)
    export.gate.clear()
    with TestClient(app) as client, crash_at(lr, "last"):
        first = client.post("/north/exports", headers=SOON | KEYED)
        assert (first.status_code, seen(first)) == (202, (True, 99))
        assert first.headers["Location"].startswith("/north/jobs/")
        page = client.get(f"/north/exports?longrun_job={'0' * 32}")
        assert page.json()["error"] == "job_not_found"
        export.gate.set()
        polled = client.get(first.headers["Location"], headers=WAIT)
        assert polled.json() == {"tenant": "north", "attempt": 2}
        assert client.post("/south/exports", headers=KEYED).status_code == 409
    assert export.tenants == ["north", "north"]


def test_inside_install_a_limit_holds_and_the_body_survives(lr, export):
    app = installed(lr, export, AsgiTenants)

    @app.middleware("http")
    async def audit(request, call_next):
        await request.body()
        return await call_next(request)

    @app.post("/search")
    @limited("2/hour")
    def search(query: dict):
        return query

    with TestClient(app) as client:
        answers = [client.post(f"{it}/search", json={"a": 1}) for it in ("/north", "", "/south")]
        assert [it.status_code for it in answers] == [200, 200, 429]
        assert (answers[0].json(), seen(answers[0])) == ({"a": 1}, (False, 1))
        assert seen(client.get("/north/nothing")) == (False, 96)


@pytest.mark.parametrize("alias", ["/old/exports", "/download"])
def test_inside_install_an_alias_is_no_prefix_for_polls(lr, export, alias):
    app = installed(lr, export)

    @app.middleware("http")
    async def follow_alias(request, call_next):
        if request.scope["path"] == alias:
            request.scope["path"] = "/exports"
        return await call_next(request)

    with TestClient(app) as client, crash_at(lr, "last"):
        url = client.post(alias, headers=SOON).headers["Location"]
        assert client.get(url, headers=WAIT).json()["attempt"] == 2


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
