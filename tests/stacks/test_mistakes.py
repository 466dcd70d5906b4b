"""Set-ups that look right and are not."""

import asyncio
import threading
from pathlib import Path

import httpx2
import pytest
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from flask import Flask

from longrun import ConfigError, Longrun, Route, asgi, bearer_token, single_account, wsgi


def service(identify=None):
    return Longrun("memory://", identify=identify or single_account(), routes=[Route("/work")])


def client_of(app):
    return httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://test")


@pytest.mark.parametrize(
    ("mistake", "cure"),
    [
        (lambda: wsgi.LongrunMiddleware(FastAPI(), service()), "use longrun.asgi"),
        (lambda: asgi.LongrunMiddleware(Flask("app").wsgi_app, service()), "use longrun.wsgi"),
        (lambda: Longrun(Path("jobs.db"), identify=single_account()), "sqlite:///jobs.db"),
        (lambda: service(single_account), "with the brackets"),
        (lambda: bearer_token({None: "acme"}), "environment variable"),
    ],
)
def test_a_mistake_names_its_cure(mistake, cure):
    with pytest.raises(ConfigError, match=cure):
        mistake()


def test_a_broken_stream_is_no_answer_however_long_the_app_takes_to_say_so():
    app = FastAPI()
    app.middleware("http")(lambda request, call_next: call_next(request))

    @app.get("/work")
    async def work():
        async def half():
            yield b"half"
            raise LookupError

        return StreamingResponse(half())

    async def rolling_back(scope, receive, send):
        try:
            await app(scope, receive, send)
        finally:
            await asyncio.sleep(0.3)

    answer = asyncio.run(client_of(asgi.LongrunMiddleware(rolling_back, service())).get("/work"))
    assert (answer.status_code, answer.json()["error"]) == (500, "job_failed")


def test_strangers_cannot_have_a_thread_each():
    gate, threads = threading.Event(), set()

    def slow_lookup(token):
        threads.add(threading.get_ident())
        gate.wait(10)

    async def flood():
        app = FastAPI()
        app.get("/work")(lambda: None)
        client = client_of(asgi.LongrunMiddleware(app, service(bearer_token(slow_lookup))))
        calls = [client.get("/work", headers={"Authorization": "Bearer x"}) for _ in range(120)]
        asyncio.get_running_loop().call_later(0.5, gate.set)
        return await asyncio.gather(*calls)

    assert {answer.status_code for answer in asyncio.run(flood())} == {401}
    assert len(threads) <= 40
