"""A timeout reaches the job's own handler and no other, and the app's thread limit holds."""

import asyncio
import threading
import time

import anyio.to_thread
import httpx2
import pytest
from fastapi import Depends, FastAPI, Request
from starlette.responses import StreamingResponse

from longrun import Kind, Longrun, Route, single_account
from longrun.asgi import LongrunMiddleware


def run_against(app, scenario, store="memory://"):
    async def main():
        routes = [Route("POST /job", Kind("job", timeout=0.3))]
        longrun = Longrun(store, identify=single_account(), routes=routes, wait=5)
        transport = httpx2.ASGITransport(LongrunMiddleware(app, longrun))
        try:
            async with httpx2.AsyncClient(transport=transport, base_url="http://app") as client:
                return await scenario(client)
        finally:
            await longrun.aclose()

    return asyncio.run(main())


def test_a_scope_updated_from_a_thread_gets_no_other_request_cancelled():
    app, in_bystander, updated = FastAPI(), threading.Event(), threading.Event()

    def log_in(request: Request):
        in_bystander.wait(5)
        request.scope.update(user="ada")
        updated.set()

    @app.post("/job", dependencies=[Depends(log_in)])
    async def job():
        await asyncio.sleep(60)

    @app.get("/bystander")
    async def bystander():
        await asyncio.sleep(0.1)
        in_bystander.set()
        updated.wait(5)
        await asyncio.sleep(0.4)

    answers = run_against(app, lambda it: asyncio.gather(it.post("/job"), it.get("/bystander")))
    assert [it.status_code for it in answers] == [504, 200]


async def updates_its_scope_in_a_task(request: Request):
    async def log_in():
        request.scope.update(user="ada")

    await asyncio.gather(log_in())
    await asyncio.sleep(60)


async def goes_from_thread_to_thread():
    for _ in range(600):
        await anyio.to_thread.run_sync(time.sleep, 0.1)


def returns_an_async_stream():
    async def rows():
        yield b"first"
        await asyncio.sleep(60)

    return StreamingResponse(rows())


@pytest.mark.parametrize(
    "handler", [updates_its_scope_in_a_task, goes_from_thread_to_thread, returns_an_async_stream]
)
def test_a_timeout_stops(handler):
    app = FastAPI()
    app.post("/job")(handler)
    assert run_against(app, lambda it: it.post("/job")).json()["error"] == "job_timed_out"


def test_jobs_that_crash_at_once_leave_the_thread_limit_as_it_was(tmp_path):
    async def app(scope, receive, send):
        raise ValueError

    async def scenario(client):
        for _ in range(5):
            await asyncio.gather(*[client.post("/job") for _ in range(8)])
        return anyio.to_thread.current_default_thread_limiter().total_tokens

    assert run_against(app, scenario, f"sqlite:///{tmp_path}/jobs.db") == 40


def test_an_async_job_does_not_let_the_apps_queued_requests_loose():
    app, release = FastAPI(), threading.Event()

    @app.get("/block")
    def block():
        release.wait(10)

    @app.post("/job")
    async def job():
        await asyncio.sleep(0.05)
        return anyio.to_thread.current_default_thread_limiter().borrowed_tokens

    async def scenario(client):
        threads = anyio.to_thread.current_default_thread_limiter()
        threads.total_tokens = 2
        crowd = asyncio.gather(*[client.get("/block") for _ in range(10)])
        while threads.statistics().tasks_waiting < 8:
            await asyncio.sleep(0.01)
        at_work = (await client.post("/job")).json()
        release.set()
        await crowd
        return at_work

    assert run_against(app, scenario) == 3
