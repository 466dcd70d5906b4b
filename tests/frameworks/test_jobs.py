"""What a job needs of its framework, once its request has ended."""

import asyncio
import json
import subprocess
import sys
import threading
from contextvars import ContextVar

import pytest
from asgiref.sync import ThreadSensitiveContext, async_to_sync, sync_to_async
from fastapi import FastAPI
from starlette.responses import PlainTextResponse

from longrun.asgi import LongrunMiddleware
from longrun.frameworks.detection import framework_of
from tests.frameworks.serving import longrun_for
from tests.support.processes import PROJECT_ROOT

TENANT = ContextVar("tenant")


def failing(**options):
    app, longrun = FastAPI(**options), longrun_for("POST /exports")
    app.post("/exports")(lambda: 1 / 0)
    app.add_middleware(LongrunMiddleware, longrun=longrun)
    return app, longrun


def sorry(request, error):
    return PlainTextResponse(f"Sorry: {error}", 500)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"exception_handlers": {Exception: sorry}}, b"Sorry: division by zero"),
        ({"exception_handlers": {500: sorry}}, b"Sorry: division by zero"),
        ({"debug": True}, b"ZeroDivisionError"),
        ({}, b"job_failed"),
    ],
)
def test_the_apps_error_page_is_the_answer(serve, options, text):
    api = serve(*failing(**options))
    first = api.post()
    assert first.status == 500 and text in first.body
    assert api.poll(first.job_id).body == first.body


def test_an_app_that_needs_nothing_is_not_wrapped():
    app = FastAPI()
    assert framework_of(app.router, {"app": app}).for_jobs(app.router) is app.router


SENTRY = """
import json, sentry_sdk
from sentry_sdk.integrations.logging import LoggingIntegration
from starlette.testclient import TestClient
from tests.frameworks.test_jobs import failing, sorry

events = []

class Kept(sentry_sdk.transport.Transport):
    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            events.append(event["exception"]["values"][-1]["type"])

from_logs = LoggingIntegration(event_level=40)
for handlers, more in [({Exception: sorry}, []), ({Exception: sorry}, [from_logs]), ({}, [])]:
    sentry_sdk.init("http://key@127.0.0.1:1/1", transport=Kept, integrations=more)
    with TestClient(failing(exception_handlers=handlers)[0]) as client:
        events.append(client.post("/exports").text[:5])
    print(json.dumps(sorted(events)))
    events.clear()
"""


def test_sentry_gets_one_event():
    """In a process of its own, since the SDK patches every framework."""
    output = subprocess.check_output([sys.executable, "-c", SENTRY], cwd=PROJECT_ROOT)
    assert list(map(json.loads, output.splitlines())) == [
        ["Sorry", "ZeroDivisionError"],
        ["Sorry", "ZeroDivisionError"],
        ["ZeroDivisionError", '{"err'],
    ]


@pytest.mark.parametrize("own_thread", [False, True])
def test_a_job_outlives_the_threads_of_asgiref_middleware(serve, own_thread):
    inner, longrun, answered = FastAPI(), longrun_for("POST /exports"), threading.Event()

    @inner.post("/exports")
    async def export():
        await asyncio.to_thread(answered.wait, 30)
        return await sync_to_async(lambda: TENANT.get())()

    through_a_thread = sync_to_async(lambda *call: async_to_sync(wrapped)(*call))
    wrapped = LongrunMiddleware(inner, longrun)

    async def outer(scope, receive, send):
        TENANT.set("acme")
        if own_thread:
            async with ThreadSensitiveContext():
                await through_a_thread(scope, receive, send)
        else:
            await through_a_thread(scope, receive, send)
        answered.set()

    api = serve(outer, longrun)
    assert api.outcome(api.start()).body == b'"acme"'
