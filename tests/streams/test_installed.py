"""Streams of marked handlers, behind middleware that relays them."""

import anyio
import fastapi
import fastapi.sse
import pytest
from starlette.testclient import TestClient

from longrun import Longrun, as_job, single_account
from longrun.fastapi import install
from tests.streams.reading import parse


@pytest.mark.parametrize("breaks", [False, True])
def test_only_a_whole_stream_looks_whole(breaks):
    app, runs = fastapi.FastAPI(), []
    install(app, Longrun("memory://", identify=single_account()))

    @app.middleware("http")
    async def relay(request, call_next):
        return await call_next(request)

    @app.get("/chat/{room}", response_class=fastapi.sse.EventSourceResponse)
    @as_job()
    async def chat(room: int):
        runs.append(room)
        yield fastapi.sse.ServerSentEvent(raw_data="a")
        yield fastapi.sse.ServerSentEvent(raw_data="b")
        await anyio.sleep(0.05)
        if breaks:
            raise RuntimeError

    with TestClient(app) as client:
        first = client.get("/chat/1")
        events = parse(first.content)
        assert (events[-1].event == "error") == breaks
        back = [client.get("/chat/1", headers={"last-event-id": it.id}) for it in events]
        assert parse(back[0].content) == events[1:] and back[-1].status_code == 204
    assert runs == [1]
