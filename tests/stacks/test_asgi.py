"""The ASGI adapter against the spec, and against the ways in which apps are put together."""

import asyncio
import threading
from contextlib import asynccontextmanager

import anyio
import litestar
import pytest
from fastapi import FastAPI, WebSocket
from fastapi.responses import FileResponse
from starlette.testclient import TestClient

from longrun import Limit, Longrun, Route, progress, single_account
from longrun.asgi import LongrunMiddleware

NO_WAIT = {"Prefer": "respond-async"}
START = {"type": "http.response.start", "status": 200}
PIECE = {"type": "http.response.body", "body": b"a", "more_body": True}
END = {"type": "http.response.body"}


@pytest.fixture
def longrun():
    longrun = Longrun(
        "memory://", identify=single_account(), routes=[Route("/*")], limits=[Limit("9/hour")]
    )
    yield longrun
    longrun.close()


@pytest.fixture
def story():
    return []


@pytest.fixture
def app(longrun, story):
    @asynccontextmanager
    async def lifespan(app):
        yield
        story.append("app closed")

    app = FastAPI(lifespan=lifespan)
    app.add_middleware(LongrunMiddleware, longrun=longrun)

    @app.post("/exports/{name}")
    async def export(name: str):
        progress()
        await anyio.sleep(0.1)
        story.append("job ended")
        return name

    return app


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_jobs_drain_before_the_app_closes_each_time_a_test_starts_it(app, story, backend):
    for _ in range(2):
        with TestClient(app, backend=backend) as client:
            assert client.post("/exports/a", headers=NO_WAIT).status_code == 202
    assert story == ["job ended", "app closed"] * 2


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_job_survives_a_test_client_that_has_a_loop_for_each_request(app, backend):
    client = TestClient(app, backend=backend)
    accepted = client.post("/exports/a", headers=NO_WAIT)
    assert accepted.status_code == 202
    assert client.get(accepted.headers["Location"]).json() == "a"


def test_a_mounted_app_is_polled_under_its_prefix(app):
    outer = FastAPI()
    outer.mount("/api", app)
    with TestClient(outer) as client:
        location = client.post("/api/exports/a", headers=NO_WAIT).headers["Location"]
        assert location.startswith("/api/jobs/")
        assert client.get(location, headers={"Prefer": "wait=30"}).json() == "a"


@pytest.mark.parametrize("path", ["/api/exports", "/apiexports", "/other/api/exports"])
def test_every_path_by_which_litestar_reaches_a_route_makes_a_job(path):
    @litestar.post("/exports")
    async def export() -> str:
        return "done"

    longrun = Longrun("memory://", identify=single_account(), routes=[Route("POST /exports")])
    served = LongrunMiddleware(litestar.Litestar([export], logging_config=None), longrun)
    with TestClient(served, root_path="/api") as client:
        answer = client.post(path)
    assert answer.text == "done"
    assert "X-Job-Id" in answer.headers


def test_the_apps_own_body_limit_refuses_before_a_job_starts(longrun):
    app = FastAPI(max_body_size=4)
    app.add_middleware(LongrunMiddleware, longrun=longrun)
    answer = TestClient(app).post("/", content=b"too long")
    assert (answer.status_code, answer.headers.get("X-Job-Id")) == (413, None)


def test_middleware_outside_sees_the_route_that_answered(app):
    @app.middleware("http")
    async def name_route(request, call_next):
        response = await call_next(request)
        response.headers["Route"] = request.scope["route"].path
        return response

    with TestClient(app) as client:
        assert client.post("/exports/a").headers["Route"] == "/exports/{name}"


def test_websockets_pass_uncounted(app):
    @app.websocket("/live")
    async def live(socket: WebSocket):
        await socket.accept()
        await socket.send_text("hello")

    with TestClient(app) as client:
        with client.websocket_connect("/live") as socket:
            assert socket.receive_text() == "hello"
        assert client.post("/exports/a").headers["X-RateLimit-Remaining"] == "8"


def test_a_file_is_stored_where_the_server_offers_to_send_it_by_path(app):
    app.get("/file")(lambda: FileResponse(__file__))

    async def offering_pathsend(scope, receive, send):
        await app({**scope, "extensions": {"http.response.pathsend": {}}}, receive, send)

    assert TestClient(offering_pathsend).get("/file").text.startswith(f'"""{__doc__}')


@pytest.mark.parametrize(
    "messages",
    [[], [END], [START], [START, PIECE], [START, PIECE, START, END]],
    ids=["nothing", "no start", "no body", "no end", "two starts"],
)
def test_an_answer_that_breaks_the_protocol_fails_its_job(longrun, messages):
    async def app(scope, receive, send):
        for message in messages:
            await send(message)

    answer = TestClient(LongrunMiddleware(app, longrun)).get("/")
    assert (answer.status_code, answer.json()["error"]) == (500, "job_failed")


@pytest.mark.parametrize("part", ["refuses", "returns", "only starts"])
def test_jobs_drain_whatever_part_the_app_plays_in_the_lifespan(longrun, story, part):
    async def app(scope, receive, send):
        if scope["type"] == "http":
            progress()
            await anyio.sleep(0.1)
            story.append("job ended")
            await send(START)
            await send(END)
        elif part == "refuses":
            raise ValueError(scope["type"])
        elif part == "only starts":
            await receive()
            await send({"type": "lifespan.startup.complete"})

    async def noting_lifespan(scope, receive, send):
        async def note(message):
            story.append(message["type"])
            await send(message)

        await middleware(scope, receive, note if scope["type"] == "lifespan" else send)

    middleware = LongrunMiddleware(app, longrun)
    with TestClient(noting_lifespan) as client:
        client.post("/", headers=NO_WAIT)
    assert story == ["lifespan.startup.complete", "job ended", "lifespan.shutdown.complete"]


def test_a_task_that_outlives_its_job_can_still_use_threads(app):
    left_behind, may_go_on = [], threading.Event()

    async def later():
        while not may_go_on.is_set():
            await asyncio.sleep(0.01)
        return await asyncio.to_thread(int, "4"), await anyio.to_thread.run_sync(int, "2")

    @app.post("/spawn")
    async def spawn():
        await asyncio.to_thread(int)
        left_behind.append(asyncio.create_task(later()))

    with TestClient(app) as client:
        client.post("/spawn")
        client.post("/exports/a")
        may_go_on.set()
        assert client.portal.call(asyncio.wait_for, left_behind[0], 30) == (4, 2)
