"""What pages and cookies need of real servers, and of Django."""

import socket
import time

import pytest
from django.http import HttpResponse
from django.urls import path
from starlette.middleware.base import BaseHTTPMiddleware

from longrun import asgi, wsgi
from longrun.django import get_wsgi_application
from tests.frameworks.serving import django_site, longrun_for
from tests.http.harness import Api, App, Reply, over_http
from tests.http.harness.browser import Browser
from tests.http.harness.stacks import as_asgi, as_wsgi
from tests.stacks import servers
from tests.support.processes import eventually


def behind_middleware(app):
    return servers.on_uvicorn(BaseHTTPMiddleware(app, lambda request, go_on: go_on(request)))


@pytest.mark.parametrize(
    ("server", "adapter", "served"),
    [(behind_middleware, asgi, as_asgi), (servers.on_gunicorn_gthread, wsgi, as_wsgi)],
    ids=["uvicorn", "gunicorn"],
)
def test_a_request_that_hung_up_leaves_the_cookies_for_its_retry(cleanup, server, adapter, served):
    events = []
    app, longrun = App(), longrun_for("POST /exports", on_event=events.append)
    app.reply = Reply(200, b"done", [("Set-Cookie", "flash=1")])
    app.hold()
    port = cleanup.enter_context(server(adapter.LongrunMiddleware(served(app), longrun)))
    head = "POST /exports HTTP/1.1\r\nHost: api.test\r\nIdempotency-Key: k\r\nContent-Length: 0"
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"{head}\r\n\r\n".encode())
        app.await_runs(1)
    api = Api(longrun, over_http(port))
    api.get("/ping")  # By its answer, the server has seen the other connection close.
    app.release()
    eventually(lambda: len(events) == 2)
    time.sleep(0.1)  # For the first request to be answered, which nothing outside can see.
    assert api.post(key="k", token=None).all("Set-Cookie") == ["flash=1"]


def stranger_at(serve, target):
    longrun = longrun_for("GET /report", identify=lambda request: None)
    return Browser(serve(get_wsgi_application(longrun), longrun)).get(target)


def view(request):
    return HttpResponse()


@pytest.mark.parametrize(
    ("setting", "login"),
    [("enter", "/door?"), ("https://id.example/in?app=1", "https://id.example/in?app=1&")],
)
def test_a_stranger_goes_to_djangos_login(serve, setting, login):
    with django_site(path("report", view), path("door", view, name="enter"), LOGIN_URL=setting):
        sent_on = stranger_at(serve, "/report?a=1")
    assert (sent_on.status, sent_on.header("Location")) == (303, f"{login}next=%2Freport%3Fa%3D1")


def test_a_django_template_is_the_page(serve, tmp_path):
    (tmp_path / "longrun").mkdir()
    (tmp_path / "longrun/page.html").write_text("Acme: {{ page.title }}")
    engine = {"BACKEND": "django.template.backends.django.DjangoTemplates", "DIRS": [tmp_path]}
    with django_site(path("report", view), TEMPLATES=[engine]):
        page = stranger_at(serve, "/report")
    assert (page.status, page.body) == (401, b"Acme: Please sign in")
