"""The client against longrun itself, on uvicorn."""

import threading
from types import SimpleNamespace

import anyio
import pytest
from starlette.applications import Starlette
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route as AppRoute

from longrun import Longrun, Route, bearer_token, progress
from longrun.asgi import LongrunMiddleware
from longrun.client import AsyncClient, CallTimeout
from longrun.demo.server import Server

NO_WAIT = {"Prefer": "wait=0"}


@pytest.fixture
def work():
    state = SimpleNamespace(runs=0, gate=threading.Event())
    yield state
    state.gate.set()


def serve(work, store="memory://", port=0, **settings):
    async def job(request):
        work.runs += 1
        body = await request.body()
        progress(2, 7, label="Loading", phase="searching")
        await anyio.to_thread.run_sync(work.gate.wait, 30)
        status = int(request.query_params.get("status", 200))
        return Response(body or b"own", status, {"Retry-After": "1", "Location": "/elsewhere"})

    async def trickle(request):
        async def drops():
            while True:
                yield b"."
                await anyio.sleep(0.02)

        return StreamingResponse(drops())

    app = Starlette(routes=[AppRoute("/job", job, methods=["POST"]), AppRoute("/trickle", trickle)])
    lr = Longrun(store, identify=bearer_token({"t": "a"}), routes=[Route("POST /job")], **settings)
    return Server(LongrunMiddleware(app, lr), port).in_background()


@pytest.mark.parametrize("prefix", ["X-", "Acme-Api-", ""])
def test_a_slow_job_reports_progress_and_gives_its_answer(connect, work, prefix):
    seen = []

    def on_progress(job):
        seen.append((job.done, job.total, job.label, job.phase))
        work.gate.set()

    with serve(work, header_prefix=prefix) as url:
        response = connect(url, token="t").request(
            "POST", "/job", content=b"\xff", headers=NO_WAIT, on_progress=on_progress
        )
    assert (response.status_code, response.content, work.runs) == (200, b"\xff", 1)
    assert seen[0] == (2, 7, "Loading", "searching")


def test_the_handlers_own_202_404_or_429_is_final(connect, work):
    with serve(work) as url:
        client = connect(url, token="t")
        for status in (202, 404, 429):
            work.gate.clear()
            path = f"/job?status={status}"
            polled = client.request(
                "POST", path, headers=NO_WAIT, on_progress=lambda job: work.gate.set()
            )
            direct = client.request("POST", path, headers={"Prefer": "wait=30"})
            assert [(it.status_code, it.text) for it in (polled, direct)] == [(status, "own")] * 2
            assert ["x-job-status" in it.headers for it in (polled, direct)] == [True, False]
    assert work.runs == 6


def test_a_timeout_names_the_job_and_another_client_resumes_it(connect, work):
    with serve(work) as url:
        with pytest.raises(CallTimeout) as caught:
            connect(url, token="t").request("POST", "/job", timeout=1.5)
        assert caught.value.job_url in str(caught.value)
        work.gate.set()
        assert connect(url, token="t").resume(caught.value.job_url).text == "own"
    assert work.runs == 1


def test_the_timeout_also_ends_a_body_that_trickles(connect, work):
    with serve(work) as url, pytest.raises(CallTimeout):
        connect(url).request("GET", "/trickle", timeout=0.3)


def test_a_call_rides_out_a_restart(connect, work, sqlite_url):
    first = serve(work, sqlite_url)
    url, second = first.__enter__(), []

    def stop(job):
        work.gate.set()
        first.__exit__(None, None, None)

    def start_again(cause, seconds):
        if not second:
            second.append(serve(work, sqlite_url, port=int(url.rpartition(":")[2])))
            second[0].__enter__()

    response = connect(url, token="t").request(
        "POST", "/job", headers=NO_WAIT, on_progress=stop, on_retry=start_again
    )
    second[0].__exit__(None, None, None)
    assert (response.text, work.runs) == ("own", 1)


def test_a_slash_redirect_is_followed_with_the_same_upload(connect, work):
    work.gate.set()
    with serve(work) as url:
        response = connect(url, token="Bearer t\n").request(
            "post", "job/", files={"file": b"rows"}, headers={"Prefer": "wait=30"}
        )
    assert (response.status_code, work.runs) == (200, 1)
    assert b"rows" in response.content


def test_the_async_client_runs_on_trio_and_awaits_its_listener(work):
    async def on_progress(job):
        await anyio.sleep(0)
        work.gate.set()

    async def call(url):
        async with AsyncClient(url, token="t", timeout=20) as client:
            return await client.request("POST", "/job", headers=NO_WAIT, on_progress=on_progress)

    with serve(work) as url:
        assert anyio.run(call, url, backend="trio").text == "own"
