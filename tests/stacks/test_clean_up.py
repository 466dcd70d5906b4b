"""Async handlers that are stopped, on asyncio and a real server."""

import asyncio
import threading
import time
from contextlib import ExitStack

import litestar
import pytest
from django.http import HttpResponse
from fastapi import FastAPI
from starlette.concurrency import run_in_threadpool

from longrun import Kind, Longrun, Route, progress, single_account
from longrun.asgi import LongrunMiddleware
from longrun.django import get_asgi_application
from tests.http.harness import Api, over_http
from tests.stacks import django_project, servers


def on_fastapi(work, longrun, *middleware):
    app = FastAPI()
    app.post("/exports")(work)
    for function in middleware:
        app.middleware("http")(function)
    app.add_middleware(LongrunMiddleware, longrun=longrun)
    return app


def under_http_middleware(work, longrun):
    async def passing_on(request, call_next):
        return await call_next(request)

    return on_fastapi(work, longrun, passing_on)


def on_litestar(work, longrun):
    @litestar.post("/exports")
    async def view() -> None:
        await work()

    return LongrunMiddleware(litestar.Litestar([view], logging_config=None), longrun)


def on_django(work, longrun):
    async def view(request):
        await work()
        return HttpResponse()

    return django_project.serving(view, get_asgi_application, longrun)


@pytest.fixture
def serve():
    with ExitStack() as cleanup:

        def serve(framework, work, **kind):
            routes = [Route("POST /exports", Kind("export", cancellable=True, **kind))]
            longrun = Longrun("memory://", identify=single_account(), routes=routes, drain=0)
            port = cleanup.enter_context(servers.on_uvicorn(framework(work, longrun)))
            cleanup.callback(longrun.close)
            return Api(longrun, over_http(port))

        yield serve


@pytest.mark.parametrize("framework", [on_fastapi, under_http_middleware, on_litestar, on_django])
@pytest.mark.parametrize(("timeout", "error"), [(None, "job_cancelled"), (0.3, "job_timed_out")])
def test_a_stopped_handler_rolls_back_to_the_end(serve, framework, timeout, error):
    story, began = [], threading.Event()

    async def work():
        try:
            progress()
            began.set()
            await asyncio.sleep(60)
        finally:
            for step in ("rolling back", "rolled back"):
                await asyncio.sleep(0.02)
                story.append(step)

    api = serve(framework, work, timeout=timeout)
    job_id = api.start()
    assert began.wait(15)
    if timeout is None:
        api.cancel(job_id)
    story.append(api.outcome(job_id).error[1])
    assert story == ["rolling back", "rolled back", error]


def run_in_executor(function):
    return asyncio.get_running_loop().run_in_executor(None, function)


@pytest.mark.parametrize("in_thread", [run_in_executor, asyncio.to_thread, run_in_threadpool])
def test_cancels_in_turn_never_leave_two_threads_at_work(serve, in_thread):
    began, may_end = threading.Semaphore(0), threading.Semaphore(0)

    def block():
        began.release()
        may_end.acquire(timeout=15)

    async def work():
        progress()
        await in_thread(block)

    api = serve(on_fastapi, work, max_running=1)
    for _ in range(5):
        job_id = api.start()
        assert began.acquire(timeout=15)
        api.cancel(job_id)
        time.sleep(0.05)  # For the cancel to take hold.
        second = api.post(prefer="respond-async")
        may_end.release()
        assert second.status == 429
        assert api.outcome(job_id).job_status in ("cancelled", "completed")
