"""A mark holds on exactly the requests that reach its handler."""

import functools
import subprocess
import sys
import uuid

import pytest
from fastapi import APIRouter, FastAPI
from starlette.applications import Starlette
from starlette.endpoints import HTTPEndpoint
from starlette.responses import PlainTextResponse
from starlette.routing import Host, Mount
from starlette.routing import Route as At
from starlette.testclient import TestClient

import longrun.starlette
from longrun import ConfigError, Kind, Limit, Route, as_job, limited
from longrun.asgi import LongrunMiddleware
from longrun.fastapi import install
from longrun.mcp import McpMiddleware, Tool
from longrun.simulation import Scenario, Traffic, simulate
from longrun.testing import VirtualClock
from tests.native.calls import SOON, longrun_with, seen
from tests.support.processes import PROJECT_ROOT


def handler():
    return lambda request: PlainTextResponse("done")


def shop(**settings):
    app, lr, router, mounted = FastAPI(), longrun_with(**settings), APIRouter(), FastAPI()
    install(app, lr)

    @router.get("/orders/recent")
    def recent(): ...

    @limited("9/hour")
    @router.get("/orders/{number}")
    @as_job(expired_message="See your mail.")
    def order(number: int): ...

    @router.post("/books/{book:uuid}/export")
    @as_job(Kind("export"), require_key=True)
    def export(book: uuid.UUID): ...

    @router.get("/books/{book}")
    def book(book: str): ...

    @router.get("/books/index")
    @as_job()
    def hidden(): ...

    app.include_router(router, prefix="/v1")
    app.include_router(router, prefix="/v2")
    mounted.include_router(router)
    app.mount("/old", mounted)
    return app, lr


def test_all_the_urls_of_a_handler_share_its_kind_and_bucket():
    app, lr = shop()
    with TestClient(app) as client:
        paths = ["/v1/orders/1", "/v2/orders/1", "/old/orders/2", "/v1/orders/1"]
        assert [seen(client.get(it)) for it in paths] == [(True, it) for it in (8, 7, 6, 5)]
        assert client.get("/old/orders/3", headers=SOON).json()["kind"] == "GET /v1/orders/{}"
    _, (limit,) = lr.applies_to("GET", "/v2/orders/7")
    assert limit.name == Limit("9/hour", on="GET /v1/orders/{id}").name


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/v1/orders/recent"),
        ("GET", "/old/orders/recent"),
        ("GET", "/v1/books/index"),
        ("GET", "/v1/orders/1/"),
        ("POST", "/v1/orders/1"),
        ("POST", "/v1/books/no-uuid/export"),
    ],
)
def test_a_request_that_only_looks_alike_is_left_alone(method, path):
    with TestClient(shop()[0], follow_redirects=False) as client:
        assert [seen(client.request(method, path)) for _ in range(2)] == [(False, None)] * 2


def test_a_mark_takes_the_keywords_of_a_route_beside_declared_limits():
    clock = VirtualClock()
    with TestClient(shop(clock=clock, limits=[Limit("50/day")])[0]) as client:
        refused = client.post(f"/v1/books/{uuid.uuid4()}/export")
        assert (refused.json()["error"], seen(refused)[1]) == ("invalid_idempotency_key", 49)
        job_id = client.get("/v1/orders/1").headers["X-Job-Id"]
        clock.advance(3601)
        assert "See your mail." in client.get(f"/jobs/{job_id}").json()["message"]


def test_openapi_describes_only_the_marked_operations_before_the_app_starts():
    paths = shop()[0].openapi()["paths"]
    jobs = {
        path
        for path, item in paths.items()
        if path.startswith("/v1") and any("202" in it["responses"] for it in item.values())
    }
    assert jobs == {"/v1/orders/{number}", "/v1/books/{book}/export"}
    assert "/jobs/{jobId}" in paths


def test_a_simulation_calls_marked_routes():
    app, lr = FastAPI(), longrun_with()
    install(app, lr)
    app.post("/books/{book:uuid}")(limited("2/hour", per="account")(as_job()(lambda: None)))
    report = simulate(Scenario("busy", 60, Traffic("all", "1/second")), lr)
    assert report.jobs_started > 0 and "429 Rate limit exceeded" in report.answers


def test_an_mcp_tool_is_a_job_and_counts_on_its_mark():
    app, lr = shop()
    app.add_middleware(McpMiddleware, longrun=lr, tools=[Tool("order", "GET /v1/orders/{number}")])

    def ask(method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        accepts = {"Accept": "application/json, text/event-stream"}
        return client.post("/mcp", json=message, headers=accepts).text

    with TestClient(app) as client:
        assert "idempotency_key" in ask("tools/list")
        ask("tools/call", name="order", arguments={"number": "1"})
        assert seen(client.get("/v1/orders/1")) == (True, 7)


def test_classes_methods_wrappers_and_hosts_on_starlette():
    @limited("9/hour")
    class Reports(HTTPEndpoint):
        def get(self, request):
            return PlainTextResponse("list")

        @as_job()
        def post(self, request):
            return PlainTextResponse("built")

    def careless(function):
        return lambda *args: function(*args)

    marked = as_job()(handler())
    routes = [
        Host("slow.test", Starlette(routes=[At("/page", marked)])),
        Mount("/a", routes=[At("/reports", Reports), At("/partial", functools.partial(marked))]),
        At("/careless", careless(marked)),
        At("/caller", lambda request: marked(request)),
        At("/page", handler()),
    ]
    app = Starlette(routes=routes)
    longrun.starlette.install(app, longrun_with())
    with TestClient(app) as client:
        answers = [client.request(it, "/a/reports") for it in ("GET", "POST", "PUT", "HEAD")]
        assert [*map(seen, answers)] == [(False, 8), (True, 7), (False, None), (False, 6)]
        urls = ("/a/partial", "/careless", "/caller", "http://slow.test/page", "/page")
        assert [seen(client.get(it))[0] for it in urls] == [True, True, False, True, False]


def test_one_decorator_gives_each_handler_a_bucket_unless_it_has_a_name():
    own, shared = limited("9/hour"), limited("9/hour", name="all")
    marks = [own, own, shared, shared]
    app = Starlette(routes=[At(f"/{at}", it(handler())) for at, it in enumerate(marks)])
    with TestClient(LongrunMiddleware(app, longrun_with())) as client:
        assert [seen(client.get(f"/{at}"))[1] for at in range(4)] == [8, 8, 8, 7]


def test_two_apps_of_one_longrun_keep_their_own_marks():
    lr = longrun_with()
    inner = Starlette(routes=[At("/work", limited("9/hour")(as_job()(handler())))])
    outer = Starlette(routes=[At("/work", handler()), Mount("/inner", inner)])
    for app in (inner, outer):
        longrun.starlette.install(app, lr)
    with TestClient(outer) as client:
        assert [seen(client.get(it)) for it in ("/work", "/inner/work")] == [
            (False, None),
            (True, 8),
        ]


def test_a_mark_that_no_route_reaches_is_logged_once(caplog):
    app = FastAPI()
    install(app, longrun_with())

    @as_job()
    @functools.cache
    @app.post("/exports")
    def export(): ...

    for _ in range(2):
        with TestClient(app):
            pass
    (message,) = caplog.messages
    assert "@as_job on" in message and "export has no effect" in message


def test_a_mark_without_install_is_logged_at_exit():
    script = (
        "import longrun\n"
        "lr = longrun.Longrun('memory://', identify=longrun.single_account())\n"
        "@longrun.as_job()\n"
        "def export(): ...\n"
    )
    ran = subprocess.run([sys.executable, "-c", script], cwd=PROJECT_ROOT, capture_output=True)
    assert b"__main__.export had no effect" in ran.stderr


@pytest.mark.parametrize(
    ("mistake", "cure"),
    [
        (lambda: as_job(handler()), "brackets"),
        (lambda: as_job("export"), "must be a Kind"),
        (lambda: limited(handler()), "needs name"),
        (lambda: limited("5/fortnight or so"), "rate"),
        (lambda: limited("5/minute", on="/x"), "no on="),
        (lambda: as_job()("export"), "needs a handler"),
        (lambda: install(*shop()), "already"),
        (lambda: TestClient(McpMiddleware(*shop())).get("/"), "twice"),
        (lambda: install(longrun_with(), FastAPI()), "must be a FastAPI app"),
        (lambda: shop(routes=[Route("GET /v1/orders/{id}")])[1].routes, "beside its as_job"),
    ],
)
def test_a_mistake_names_its_cure(mistake, cure):
    with pytest.raises(ConfigError, match=cure):
        mistake()
