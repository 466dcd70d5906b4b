"""The WSGI adapter against PEP 3333, and against what Flask does."""

import io
import sys
from wsgiref.validate import validator

import pytest
from flask import Flask, request, session
from werkzeug.middleware.dispatcher import DispatcherMiddleware
from werkzeug.test import Client

from longrun import Capacity, Limit, Longrun, Route, single_account
from longrun.wsgi import LongrunMiddleware
from tests.support.processes import eventually

TEXT = [("Content-Type", "text/plain")]
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket"}


@pytest.fixture
def longrun():
    limits = [Limit("9/hour"), Capacity(1, on="/pooled")]
    longrun = Longrun(
        "memory://", identify=single_account(), routes=[Route("/work/*")], limits=limits
    )
    yield longrun
    longrun.close()


@pytest.fixture
def answer_of(longrun):
    def answer_of(app):
        client = Client(validator(LongrunMiddleware(app, longrun)))
        answer = client.get("/work", buffered=True)
        return answer.status, answer.json["error"] if answer.is_json else answer.text

    return answer_of


@pytest.fixture
def site(longrun):
    site = Flask(__name__)
    site.secret_key = "for tests"
    site.wsgi_app = LongrunMiddleware(site.wsgi_app, longrun)
    site.add_url_rule("/work/live", "live", lambda: "socket", websocket=True)
    site.add_url_rule("/work/page", "page", lambda: request.script_root)
    site.add_url_rule("/pooled", "pooled", lambda: "done")
    return site


FAILED = ("500 Internal Server Error", "job_failed")


def test_write_comes_before_the_iterable_and_the_reason_is_kept(answer_of):
    def app(environ, start_response):
        start_response("200 Fine", TEXT)(b"written,")
        return [b"returned"]

    assert answer_of(app) == ("200 Fine", "written,returned")


@pytest.mark.parametrize(("sent", "answer"), [(b"", ("502 Sorry", "page")), (b"half", FAILED)])
def test_an_error_page_replaces_an_answer_until_its_first_byte(answer_of, sent, answer):
    def app(environ, start_response):
        start_response("200 OK", TEXT)
        yield sent
        try:
            raise ValueError
        except ValueError:
            start_response("502 Sorry", TEXT, sys.exc_info())
        yield b"page"

    assert answer_of(app) == answer


@pytest.mark.parametrize("starts", [0, 2])
def test_a_wrong_number_of_starts_fails_the_job(answer_of, starts):
    def app(environ, start_response):
        for _ in range(starts):
            start_response("200 OK", TEXT)
        return [b"body"]

    assert answer_of(app) == FAILED


def test_a_body_shorter_than_declared_fails_the_job_and_is_closed(answer_of):
    body = io.BytesIO(b"half")

    def app(environ, start_response):
        start_response("200 OK", [*TEXT, ("Content-Length", "8")])
        return body

    assert answer_of(app) == FAILED
    eventually(lambda: body.closed)


def test_a_slot_is_free_once_the_declared_length_is_out(site):
    unclosed = site.test_client().get("/pooled")  # The client has taken only the first piece.
    assert site.test_client().get("/pooled", buffered=True).status_code == 200
    unclosed.close()


def test_a_route_that_flask_declares_a_websocket_passes_uncounted(site):
    answer = site.test_client().get("/work/live", headers=UPGRADE)
    assert answer.text == "socket"
    assert "X-Job-Id" not in answer.headers and "X-RateLimit-Limit" not in answer.headers


@pytest.mark.parametrize(("path", "is_counted"), [("/other", False), ("/work/page", True)])
def test_a_server_that_upgrades_any_path_cannot_open_a_job_route(site, path, is_counted):
    upgraded = {"wsgi.websocket": object()}
    answer = site.test_client().get(path, headers=UPGRADE, environ_overrides=upgraded)
    assert ("X-RateLimit-Limit" in answer.headers) == is_counted


def test_a_dispatched_app_is_polled_under_its_prefix(site):
    client = Client(DispatcherMiddleware(Flask("outer"), {"/api": site}))
    location = client.get("/api/work/page", headers={"Prefer": "respond-async"}).location
    assert location.startswith("/api/jobs/")
    assert client.get(location, headers={"Prefer": "wait=15"}).text == "/api"


def test_flasks_test_client_keeps_a_jobs_context(site):
    site.add_url_rule("/work/login", "login", lambda: session.setdefault("user", "ann"))
    with site.test_client() as client:
        client.get("/work/login")
        assert session["user"] == "ann"
