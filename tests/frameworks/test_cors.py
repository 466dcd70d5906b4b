import flask
import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.urls import re_path
from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from longrun import asgi, wsgi
from tests.frameworks import cors_apps
from tests.frameworks.cors_apps import EXPORT, django_with_cors, serve_with_cors
from tests.frameworks.serving import django_site, longrun_for

ORIGIN = "https://app.test"
ALLOWED, OTHER = {"headers": {"Origin": ORIGIN}}, {"headers": {"Origin": "https://other.test"}}


def reader_of(answer):
    return answer.header("Access-Control-Allow-Origin")


@pytest.mark.parametrize("make", cors_apps.APPS)
def test_no_header_is_doubled_and_no_probe_runs_a_handler(cleanup, make):
    cleanup.enter_context(django_with_cors(ORIGIN))
    api = serve_with_cors(cleanup, make, ORIGIN)
    first = api.post(EXPORT, key="key-0001", **ALLOWED)
    answers = [first, api.post(EXPORT, key="key-0001", **ALLOWED)]
    answers += [api.poll(first.job_id, **ALLOWED), api.get("/jobs", **ALLOWED)]
    answers += [api.poll(first.job_id, token=None, **ALLOWED)]
    answers += [api.get("/api/items", **ALLOWED) for _ in range(2)]

    assert [it.status for it in answers] == [200, 200, 200, 200, 401, 200, 429]
    for answer in answers:
        assert reader_of(answer) == ORIGIN
        assert answer.header("Access-Control-Allow-Credentials") == "true"
        exposed = answer.header("Access-Control-Expose-Headers").split(", ")
        assert sorted(exposed) == sorted(["X-Total", *api.longrun.expose_headers])
    assert "origin" in answers[2].header("Vary").lower()
    assert reader_of(api.poll(first.job_id, **OTHER)) is None
    assert len(api.runs) == 1


@pytest.mark.parametrize(
    "make", [cors_apps.on_flask, cors_apps.on_flask_decorator, cors_apps.on_django_wsgi]
)
def test_an_origin_reads_nothing_of_a_route_that_is_closed_to_it(cleanup, make):
    cleanup.enter_context(django_with_cors(ORIGIN))
    api = serve_with_cors(cleanup, make, ORIGIN, "POST /private")
    private, public = api.post("/private").job_id, api.post(EXPORT).job_id
    assert reader_of(api.poll(public, **ALLOWED)) == ORIGIN
    assert reader_of(api.poll(private, **ALLOWED)) is None
    assert reader_of(api.get("/jobs", **ALLOWED)) is None
    assert len(api.runs) == 2


def test_only_cross_origin_requests_probe_once_and_without_credentials(serve):
    app, longrun, seen = flask.Flask(__name__), longrun_for("POST /exports"), []
    app.post("/exports")(lambda: "done")
    app.before_request(lambda: seen.append((flask.request.method, dict(flask.request.headers))))
    api = serve(wsgi.LongrunMiddleware(app, longrun), longrun)
    job_id = api.post(headers={"Origin": "http://api.test"}).job_id
    api.poll(job_id, headers={"Origin": ORIGIN, "Sec-Fetch-Site": "same-origin"})
    assert api.poll(job_id).header("Access-Control-Expose-Headers") is None
    assert len(seen) == 1

    for _ in range(2):
        api.poll(job_id, headers={"Origin": ORIGIN, "Cookie": "session=secret", "X-Key": "secret"})
    assert [method for method, _ in seen] == ["POST", "OPTIONS"]
    assert "secret" not in repr(seen[1])


def test_handlers_that_take_any_method_are_never_probed(serve, cleanup):

    runs, every = [], ["POST", "OPTIONS", "TRACE"]
    on_fastapi, on_flask = FastAPI(), flask.Flask(__name__)
    on_fastapi.api_route("/{rest:path}", methods=every)(lambda: runs.append("fastapi"))
    on_flask.route("/<path:rest>", methods=every)(lambda rest: runs.append("flask"))
    cleanup.enter_context(django_site(re_path("", lambda request: runs.append("django"))))
    with_cors = CORSMiddleware(on_fastapi, allow_origins=[ORIGIN], allow_methods=["*"])
    for app in (on_fastapi, with_cors, on_flask, WSGIHandler()):
        longrun, adapter = longrun_for("/exports"), asgi if app in (on_fastapi, with_cors) else wsgi
        answer = serve(adapter.LongrunMiddleware(app, longrun), longrun).poll("none", **ALLOWED)
        assert (answer.status, reader_of(answer)) == (404, ORIGIN if app is with_cors else None)
    assert runs == []


def test_an_app_that_raises_on_the_probe_does_not_lose_the_answer(serve, caplog):
    def app(environ, start_response):
        raise LookupError

    longrun = longrun_for("POST /exports")
    assert serve(wsgi.LongrunMiddleware(app, longrun), longrun).poll("x", **ALLOWED).status == 404
    assert "asked for its CORS headers" in caplog.text
