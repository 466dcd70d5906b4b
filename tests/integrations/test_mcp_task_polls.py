"""fastmcp's client polls a task in quick succession, and gives it up at the first error."""

import anyio
import pytest
from mcp import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from longrun import Limit
from longrun.testing import VirtualClock
from tests.integrations.serving import mcp_client, rest_client
from tests.integrations.shop import CSV, Shop
from tests.integrations.test_mcp_tasks import Tasks, ask, ended, start
from tests.support.redis_servers import RedisServer

pytestmark = pytest.mark.anyio


async def test_ten_tasks_at_once_get_their_results_under_the_manuals_limits():
    limits = [Limit("20/minute", on="POST /exports"), Limit("60/minute", per="ip", on="POST /mcp")]
    with Shop(limits=limits, clock=VirtualClock()).open() as shop:
        async with mcp_client(shop.url, extensions=[Tasks()]) as client:

            async def begin(rows):
                arguments = {"hold": True, "rows": rows, "wait": 0}
                created = await client.session.call_tool("export", arguments, allow_claimed=True)
                tasks[rows] = created.model_extra["taskId"]
                for _ in range(8):  # As many as fastmcp sends in five seconds.
                    assert (await ask(client, "get", tasks[rows]))["status"] == "working"

            tasks = {}
            async with anyio.create_task_group() as group:
                for rows in range(1, 11):
                    group.start_soon(begin, rows)
            shop.finish.set()
            for rows, task_id in tasks.items():
                assert (await ended(client, task_id))["result"]["content"][0]["text"] == CSV * rows
    assert shop.runs == 10


@pytest.mark.parametrize("path", ["/jobs/*", "/mcp"])
async def test_what_a_limit_refuses_is_held_until_it_is_admitted(path):
    clock, refusals = VirtualClock(), []

    def refill(event):
        if getattr(event, "reason", None) == "rate_limit":
            refusals.append(event)
            clock.advance(1)

    with Shop(limits=[Limit("1/second", on=path)], clock=clock, on_event=refill).open() as shop:
        async with mcp_client(shop.url, extensions=[Tasks()]) as client:
            clock.advance(1)
            task_id = (await start(client))["taskId"]
            for _ in range(2):
                assert (await ask(client, "get", task_id))["status"] == "working"
            assert (await client.list_tools()).tools
    assert len(refusals) == 1


async def test_a_poll_is_not_held_for_longer_than_wait():
    with Shop(limits=[Limit("1/hour", on="/jobs/*")]).open() as shop:
        async with mcp_client(shop.url, extensions=[Tasks()]) as client:
            task_id = (await start(client))["taskId"]
            await ask(client, "get", task_id)
            with pytest.raises(MCPError):
                await ask(client, "get", task_id)


async def test_a_poll_outlasts_a_store_outage(tmp_path):
    with RedisServer(tmp_path) as redis, Shop(redis.url).open() as shop:
        async with mcp_client(shop.url, extensions=[Tasks()]) as client:
            task_id = (await client.call_tool("export", {})).meta["longrun/jobId"]
            redis.admin("SAVE")
            redis.kill()
            async with anyio.create_task_group() as group:

                async def restart():
                    await anyio.sleep(0.5)
                    await anyio.to_thread.run_sync(redis.start)

                group.start_soon(restart)
                assert (await ask(client, "get", task_id))["status"] == "completed"


@pytest.mark.parametrize(
    ("version", "statuses"), [("2025-06-18", [200, 429]), (MODERN_PROTOCOL_VERSIONS[0], [400, 400])]
)
async def test_no_other_message_passes_for_a_poll(version, statuses):
    headers = {"Mcp-Method": "tasks/get", "MCP-Protocol-Version": version, "Accept": "*/*"}
    meta = {"protocolVersion": version, "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{name}": it for name, it in meta.items()}
    params = {"_meta": meta} if version in MODERN_PROTOCOL_VERSIONS else {}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": params}
    with Shop(limits=[Limit("1/hour", on="POST /mcp")]).open() as shop:
        async with rest_client(shop.url, "acme-1", headers) as http:
            assert [(await http.post("/mcp", json=message)).status_code for _ in "12"] == statuses
