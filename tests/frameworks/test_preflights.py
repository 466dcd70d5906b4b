"""A preflight passes uncounted, and is no way to a handler's work."""

import flask
import pytest
from django.http import HttpResponse
from django.urls import path
from django.views import View
from fastapi import FastAPI
from fastapi.testclient import TestClient
from flask_cors import CORS
from starlette.middleware.cors import CORSMiddleware
from werkzeug.test import Client

import longrun.fastapi
import longrun.flask
from longrun import Limit, Route, as_job, bearer_token, limited
from longrun.django import get_wsgi_application
from tests.frameworks.serving import django_site, longrun_for

ORIGIN, ALLOWED = "https://app.test", "Access-Control-Allow-Origin"
ASKS = {"Access-Control-Request-Method": "POST"}
PREFLIGHT, TOKEN = {"Origin": ORIGIN, **ASKS}, {"Authorization": "Bearer token"}


def allowing(get_response):
    def middleware(request):
        response = get_response(request)
        response[ALLOWED] = ORIGIN
        return response

    return middleware


@pytest.fixture
def lr(cleanup):
    made = longrun_for(identify=bearer_token({"token": "acme"}), limits=[Limit("5/hour")])
    cleanup.callback(made.close)
    return made


@pytest.fixture
def on_django(cleanup, lr):
    def serve(view, *middleware):
        settings = {"MIDDLEWARE": middleware, "CORS_ALLOWED_ORIGINS": [ORIGIN]}
        cleanup.enter_context(django_site(path("exports", view), **settings))
        return Client(get_wsgi_application(lr))

    return serve


@pytest.fixture
def runs():
    return []


@pytest.fixture(params=["Django", "Django's dispatch", "corsheaders", "Flask", "FastAPI"])
def site(request, lr, on_django, runs):
    """Gives a client of an app, with CORS or without, whose handler takes any method."""

    def view(*_):
        runs.append(1)
        return HttpResponse()

    def handler():
        runs.append(1)
        return {}

    def serve(has_cors):
        if request.param == "Flask":
            app = flask.Flask(__name__)
            app.route("/exports", methods=["POST", "OPTIONS"])(as_job()(handler))
            CORS(app, origins=[ORIGIN] * has_cors)
            longrun.flask.install(app, lr)
            return app.test_client()
        if request.param == "FastAPI":
            app = FastAPI()
            app.api_route("/exports", methods=["POST", "OPTIONS"])(as_job()(handler))
            if has_cors:
                app.add_middleware(CORSMiddleware, allow_origins=[ORIGIN], allow_methods=["*"])
            longrun.fastapi.install(app, lr)
            return TestClient(app)
        cors = [f"{__name__}.allowing"] * has_cors
        if request.param == "Django's dispatch":
            return on_django(as_job()(type("Any", (View,), {"dispatch": view})).as_view(), *cors)
        if request.param == "corsheaders":
            cors = ["corsheaders.middleware.CorsMiddleware"] * has_cors
        return on_django(as_job()(view), *cors)

    return serve


def test_a_real_preflight_passes_and_runs_nothing(site, runs):
    client = site(has_cors=True)
    for _ in range(6):
        answer = client.options("/exports", headers=PREFLIGHT)
        assert answer.status_code < 300 and answer.headers[ALLOWED] == ORIGIN
    assert client.options("/exports", headers=ASKS).status_code == 401
    assert not runs


def test_what_no_cors_answers_is_an_ordinary_request(site, runs):
    client = site(has_cors=False)
    assert client.options("/exports", headers=PREFLIGHT).status_code == 401
    assert "X-Job-Id" in client.options("/exports", headers=PREFLIGHT | TOKEN).headers
    assert runs == [1]


def test_a_limit_counts_those_that_reach_its_view(on_django):
    client = on_django(limited("1/hour")(lambda request: HttpResponse()))
    statuses = [client.options("/exports", headers=PREFLIGHT).status_code for _ in range(2)]
    assert statuses == [200, 429]


def is_preflight(request):
    return request.method == "OPTIONS"


@pytest.mark.parametrize(
    "view",
    [
        lambda request: HttpResponse(status=204 if request.method == "OPTIONS" else 500),
        lambda request: HttpResponse(status=204 if request.method in ("HEAD", "OPTIONS") else 500),
        lambda request: HttpResponse(status=204 if is_preflight(request) else 500),
    ],
)
def test_a_view_that_answers_preflights_itself_gets_them(on_django, view):
    client = on_django(as_job()(limited("1/hour")(view)))
    for _ in range(2):
        assert client.options("/exports", headers=PREFLIGHT).status_code == 204
    forged = [client.options("/exports", headers=PREFLIGHT | TOKEN) for _ in range(2)]
    assert "X-Job-Id" in forged[0].headers and forged[1].status_code == 429


def test_under_a_pattern_only_what_no_browser_sends_is_counted(on_django):
    client = on_django(lambda request: HttpResponse())
    assert "X-RateLimit-Limit" not in client.options("/exports", headers=PREFLIGHT).headers
    for more in ({"headers": PREFLIGHT | TOKEN}, {"headers": PREFLIGHT, "data": "work"}):
        assert "X-RateLimit-Limit" in client.options("/exports", **more).headers


def test_a_handler_of_options_alone_gets_them(cleanup):
    app = FastAPI()
    app.post("/exports")(lambda: "done")
    app.options("/{rest:path}")(limited("1/hour")(lambda: "allowed"))
    lr = longrun_for(identify=bearer_token({}), routes=[Route("/exports")])
    cleanup.callback(lr.close)
    longrun.fastapi.install(app, lr)
    assert TestClient(app).options("/exports", headers=PREFLIGHT).json() == "allowed"
