"""To a client that offers the Tasks extension, a job is also a task."""

from datetime import UTC, datetime
from typing import Literal

import anyio
import pytest
from mcp import MCPError, Method
from mcp.client.extension import ClientExtension, ResultClaim
from mcp_types import INVALID_PARAMS, MISSING_REQUIRED_CLIENT_CAPABILITY, RequestParams, Result
from pydantic import ConfigDict

from longrun import Kind
from longrun.testing import VirtualClock
from tests.integrations.serving import mcp_client, rest_client
from tests.integrations.shop import CSV, Shop

pytestmark = pytest.mark.anyio


class Params(RequestParams):
    task_id: str


class Fields(Result):
    model_config = ConfigDict(extra="allow")


class Created(Fields):
    result_type: Literal["task"]


class Tasks(ClientExtension):
    identifier = "io.modelcontextprotocol/tasks"

    def claims(self):
        return [ResultClaim(result_type="task", model=Created, resolve=None)]


async def start(client):
    arguments = {"hold": True, "wait": 0}
    return (await client.session.call_tool("export", arguments, allow_claimed=True)).model_extra


async def ask(client, verb, task_id):
    method = Method(f"tasks/{verb}", Params, Fields, name_param="taskId")
    return (await client.request(method, Params(task_id=task_id))).model_extra


async def ended(client, task_id):
    with anyio.fail_after(30):
        while (task := await ask(client, "get", task_id))["status"] == "working":
            await anyio.sleep(0.02)
    return task


async def test_a_task_is_followed_to_its_result():
    clock = VirtualClock(datetime(2030, 1, 1, tzinfo=UTC))
    with Shop(clock=clock).open() as shop:
        async with mcp_client(shop.url, extensions=[Tasks()]) as client:
            assert Tasks.identifier in client.server_capabilities.extensions
            assert (await client.call_tool("export", {})).content[0].text == CSV
            created = await start(client)
            clock.advance(7)
            await ask(client, "update", created["taskId"])
            await ask(client, "cancel", created["taskId"])  # Its kind is not cancellable.
            shop.finish.set()
            task = await ended(client, created["taskId"])
        async with rest_client(shop.url, "acme-2") as rest:
            assert (await rest.get(f"/jobs/{created['taskId']}")).text == CSV
    assert (created["status"], created["pollIntervalMs"]) == ("working", 5000)
    assert created["statusMessage"] == "Loading: 1 of 10"
    assert (task["status"], task["result"]["content"][0]["text"]) == ("completed", CSV)
    assert created["createdAt"] == task["createdAt"] == "2030-01-01T00:00:00.000Z"
    assert (task["lastUpdatedAt"], task["ttlMs"]) == ("2030-01-01T00:00:07.000Z", 3_607_000)


async def test_a_task_is_cancelled(store_url):
    with Shop(store_url, Kind("export", cancellable=True)).open() as shop:
        async with mcp_client(shop.url, extensions=[Tasks()]) as client:
            task_id = (await start(client))["taskId"]
            await ask(client, "cancel", task_id)
            assert (await ended(client, task_id))["status"] == "cancelled"


async def test_a_failed_job_is_a_completed_task_with_a_tool_error():
    with Shop().open() as shop:
        async with rest_client(shop.url, "acme-1") as rest:
            failed = await rest.post("/answers", json={"status": 404, "body": "No such list"})
        async with mcp_client(shop.url, extensions=[Tasks()]) as client:
            task = await ask(client, "get", failed.headers["X-Job-Id"])
    assert (task["status"], task["result"]["isError"]) == ("completed", True)


async def test_a_task_needs_the_extension_and_its_own_account():
    async def code_of(request):
        with pytest.raises(MCPError) as raised:
            await request
        return raised.value.error.code

    with Shop(kind=Kind("export", cancellable=True)).open() as shop:
        async with (
            mcp_client(shop.url, extensions=[Tasks()]) as owner,
            mcp_client(shop.url, "other-1", extensions=[Tasks()]) as other,
            mcp_client(shop.url) as plain,
        ):
            task_id = (await start(owner))["taskId"]
            for verb in ("get", "update", "cancel"):
                assert await code_of(ask(other, verb, task_id)) == INVALID_PARAMS
                assert await code_of(ask(owner, verb, "../exports")) == INVALID_PARAMS
                assert (
                    await code_of(ask(plain, verb, task_id)) == MISSING_REQUIRED_CLIENT_CAPABILITY
                )
            assert (await ask(owner, "get", task_id))["status"] == "working"
