"""Answers that go wrong where only the framework or the store would notice."""

import pytest
import werkzeug.test
from fastapi import FastAPI, Response
from starlette.testclient import TestClient

from longrun import Kind, Longrun, Route, asgi, single_account, wsgi

KEYED = {"Idempotency-Key": "key-0001", "Prefer": "wait=5"}


@pytest.fixture
def longrun(store_url):
    routes = [Route("POST /exports", Kind("export", max_running=1))]
    longrun = Longrun(store_url, identify=single_account(), routes=routes, drain=0)
    yield longrun
    longrun.close()


def assert_fails_for_good(client):
    first = client.post("/exports", headers=KEYED)
    assert first.status_code == 500, first.text
    poll = client.get(f"/jobs/{first.headers['X-Job-Id']}")
    replay, with_the_slot = client.post("/exports", headers=KEYED), client.post("/exports")
    for answer in (first, poll, replay, with_the_slot):
        assert (answer.status_code, "job_failed" in answer.text) == (500, True), answer.text


@pytest.mark.parametrize("name", [b"x-rows", b"content-length"])
def test_an_asgi_header_whose_value_is_an_int_fails_the_job(longrun, name):
    async def app(scope, receive, send):
        if scope["type"] == "http":
            await send({"type": "http.response.start", "status": 200, "headers": [(name, 2)]})
            await send({"type": "http.response.body", "body": b"ok"})

    with TestClient(asgi.LongrunMiddleware(app, longrun)) as client:
        assert_fails_for_good(client)


def test_a_wsgi_header_whose_value_is_an_int_fails_the_job(longrun):
    def app(environ, start_response):
        start_response("200 OK", [("X-Rows", 2)])
        return [b"ok"]

    assert_fails_for_good(werkzeug.test.Client(wsgi.LongrunMiddleware(app, longrun)))


class BreaksOff(Response):
    async def __call__(self, scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.body", "body": b"first,", "more_body": True})
        raise RuntimeError("the export broke")


@pytest.mark.parametrize("store_url", ["memory://"])
@pytest.mark.parametrize("place", ["inside", "outside", "around the app"])
def test_a_response_that_raises_under_http_middleware_is_never_a_short_200(longrun, place):
    app = FastAPI()
    app.post("/exports")(lambda: BreaksOff())
    if place == "inside":
        app.add_middleware(asgi.LongrunMiddleware, longrun=longrun)

    @app.middleware("http")
    async def passing_on(request, call_next):
        return await call_next(request)

    if place == "outside":
        app.add_middleware(asgi.LongrunMiddleware, longrun=longrun)
    served = asgi.LongrunMiddleware(app, longrun) if place == "around the app" else app
    with TestClient(served, raise_server_exceptions=False) as client:
        assert_fails_for_good(client)
