"""From Python 3.14 an annotation may name, without quotes, what only a type checker imports."""

import asyncio
import sys
from functools import partial, wraps
from typing import TYPE_CHECKING

import httpx2
import pytest

from longrun import ConfigError, Jobs, Kind, Longrun, Route, asgi, bearer_token, step, wsgi

if TYPE_CHECKING:
    from typing import Any

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs deferred annotations")


def service():
    def account_of(token: Any) -> Any:
        return token

    return Longrun("memory://", identify=bearer_token(account_of), routes=[Route("/work")])


def wrapped(app):
    return wraps(app)(lambda *args: app(*args))


@pytest.mark.parametrize("dress", [lambda it: it, partial, wrapped])
def test_an_asgi_app_answers(dress):
    async def app(scope: Any, receive: Any, send: Any):
        await send({"type": "http.response.start", "status": 201, "headers": []})
        await send({"type": "http.response.body", "body": b""})

    transport = httpx2.ASGITransport(asgi.LongrunMiddleware(dress(app), service()))
    client = httpx2.AsyncClient(transport=transport, headers={"Authorization": "Bearer acme"})
    assert asyncio.run(client.post("http://test/work")).status_code == 201


def test_a_wsgi_app_answers_and_is_not_taken_for_asgi():
    def app(environ: Any, start_response: Any):
        start_response("201 Created", [])
        return []

    transport = httpx2.WSGITransport(wsgi.LongrunMiddleware(app, service()))
    client = httpx2.Client(transport=transport, headers={"Authorization": "Bearer acme"})
    assert client.post("http://test/work").status_code == 201
    with pytest.raises(ConfigError, match=r"use longrun\.wsgi"):
        asgi.LongrunMiddleware(app, service())


def test_a_function_runs_as_a_job_and_as_a_step():
    def double(number: Any) -> Any:
        return 2 * number

    def work(number: Any) -> Any:
        return step("double", double, number)

    with Jobs("memory://") as jobs:
        assert jobs.run(Kind("sum"), work, 2).result == 4
