"""Marks hold on routes that are added once the app is serving."""

import pytest
from django.http import HttpResponse
from django.urls import include, path
from fastapi import APIRouter, FastAPI
from fastapi.testclient import TestClient
from litestar import Litestar, post
from litestar.testing import TestClient as LitestarClient
from werkzeug.test import Client

import longrun.fastapi
import longrun.litestar
from longrun import Kind, as_job, current_job, limited, step
from longrun.django import get_wsgi_application
from longrun.testing import crash_at
from tests.frameworks.serving import django_site
from tests.native.calls import longrun_with, seen


def marked(answer):
    @as_job()
    @limited("5/hour")
    async def export() -> dict:
        return answer

    return export


@pytest.mark.parametrize("where", ["the app", "an included router", "a mounted app"])
def test_on_fastapi(where):
    app, router, mounted = FastAPI(), APIRouter(), FastAPI()
    longrun.fastapi.install(app, longrun_with())
    app.include_router(router, prefix="/a")
    app.mount("/b", mounted)
    holder, prefix = {"the": (app, ""), "an ": (router, "/a"), "a m": (mounted, "/b")}[where[:3]]
    with TestClient(app) as client:
        assert client.post(f"{prefix}/exports").status_code == 404
        holder.post("/exports")(export := marked({}))
        assert seen(client.post(f"{prefix}/exports")) == (True, 4)
        holder.post("/reports")(export)
        assert seen(client.post(f"{prefix}/reports")) == (True, 3)


def test_a_late_route_is_resumed():
    @as_job(Kind("export", resumable=True))
    def export():
        return step("last", int) + current_job().attempt

    app, lr = FastAPI(), longrun_with(secret="a secret that is long enough")
    longrun.fastapi.install(app, lr)
    with TestClient(app) as client, crash_at(lr, "last"):
        app.post("/exports")(export)
        assert client.post("/exports").json() == 2


def test_on_litestar():
    app = Litestar(logging_config=None)
    longrun.litestar.install(app, longrun_with())
    with LitestarClient(app) as client:
        app.register(post("/exports")(marked({})))
        assert seen(client.post("/exports")) == (True, 4)


def test_on_django():
    plugins = []
    with django_site(path("plugins/", include(plugins))):
        client = Client(get_wsgi_application(longrun_with()))
        assert client.post("/plugins/exports").status_code == 404
        plugins.append(path("exports", as_job()(lambda request: HttpResponse())))
        assert seen(client.post("/plugins/exports")) == (True, None)
