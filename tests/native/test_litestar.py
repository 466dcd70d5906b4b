import threading

from litestar import Controller, Litestar, Request, Router, get, post
from litestar.config.compression import CompressionConfig
from litestar.exceptions import NotAuthorizedException
from litestar.middleware import AbstractAuthenticationMiddleware, AuthenticationResult
from litestar.response import Stream
from starlette.testclient import TestClient

from longrun import Caller, as_job, limited, progress
from longrun.litestar import install
from tests.native.calls import SOON, WAIT, longrun_with, seen


def test_marks_hold_above_and_below_a_route_and_on_controllers():
    @limited("9/hour")
    class Orders(Controller):
        @get("/orders/{number:int}", sync_to_thread=True)
        @as_job()
        def order(self) -> None: ...

        @get("/orders/recent")
        async def recent(self) -> None: ...

    @as_job()
    @post(["/exports", "/dumps"])
    async def export() -> None: ...

    app = Litestar([Router("/v1", route_handlers=[Orders]), Router("/v2", route_handlers=[Orders])])
    install(app, longrun_with())
    app.register(export)
    with TestClient(app) as client:
        paths = ("/v1/orders/1", "/v2/orders/1", "/v1/orders/recent", "/v1/orders/x")
        found = [seen(client.get(it)) for it in paths]
        assert found == [(True, 8), (True, 7), (False, 6), (False, None)]
        assert [seen(client.post(it))[0] for it in ("/exports", "/dumps")] == [True, True]


def test_the_apps_login_compression_and_hooks_go_on_working():
    may_end, events = threading.Event(), []

    class Login(AbstractAuthenticationMiddleware):
        async def authenticate_request(self, connection):
            if "x-user" not in connection.headers:
                raise NotAuthorizedException("Log in.")
            return AuthenticationResult(connection.headers["x-user"], None)

    async def close_session(message, scope):
        scope["state"]["is_closed"] = True

    @post("/exports", sync_to_thread=True)
    @as_job()
    def export(request: Request) -> list:
        progress(0)
        may_end.wait(20)
        events.append("exported")
        return [request.user, "is_closed" in request.state, "x" * 1000]

    app = Litestar(
        [export],
        middleware=[Login],
        before_send=[close_session],
        compression_config=CompressionConfig("gzip"),
        on_shutdown=[lambda: events.append("closed")],
    )
    install(app, longrun_with(lambda request: Caller(request.native["user"])))
    ann = {"X-User": "ann"}
    with TestClient(app) as client:
        poll = client.post("/exports", headers=ann | SOON).headers["Location"]
        assert client.get(poll).json()["detail"] == "Log in."
        assert client.get("/.longrun/identify", headers=ann).status_code == 404
        may_end.set()
        answer = client.get(poll, headers=ann | WAIT)
        assert (answer.json()[:2], answer.headers["Content-Encoding"]) == (["ann", False], "gzip")
        may_end.clear()
        client.post("/exports", headers=ann | SOON)
        threading.Timer(0.1, may_end.set).start()
    assert events == ["exported", "exported", "closed"]


def test_a_sync_stream_that_raises_a_value_error_is_not_stored_as_whole():
    @get("/rows")
    @as_job()
    async def rows(request: Request) -> Stream:
        return Stream(str(int(it)) for it in ("1", request.query_params["last"]))

    async def after_request(response):
        response.headers["X-Own"] = "kept"
        return response

    app = Litestar([rows], after_request=after_request)
    install(app, longrun_with())
    with TestClient(app) as client:
        whole = client.get("/rows?last=2")
        assert (whole.text, whole.headers["X-Own"]) == ("12", "kept")
        assert client.get("/rows?last=x").json()["error"] == "job_failed"
