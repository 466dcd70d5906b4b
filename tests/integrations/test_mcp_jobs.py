"""A job is the same job over MCP and over REST."""

import anyio
import httpx2
import pytest

from longrun import Kind, Limit
from longrun.testing import VirtualClock
from tests.integrations.serving import mcp_client, rest_client, served
from tests.integrations.shop import CSV, Shop

pytestmark = pytest.mark.anyio
HELD = {"hold": True, "wait": 0}


async def until(check):
    with anyio.fail_after(30):
        while not check():
            await anyio.sleep(0.01)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_quick_job_gives_its_result_and_a_slow_one_its_id(mode):
    with Shop(header_prefix="Acme-", jobs_path="/v1/work").open() as shop:
        async with mcp_client(shop.url, mode=mode) as client:
            quick = await client.call_tool("export", {"rows": 2})
            slow = (await client.call_tool("export", HELD)).structured_content
            still = await client.call_tool("get_job", {"jobId": slow["jobId"]})
            shop.finish.set()
            ended = await client.call_tool("get_job", {"jobId": slow["jobId"], "wait": "30"})
    assert (quick.is_error, quick.content[0].text) == (False, CSV * 2)
    assert slow["status"] == still.structured_content["status"] == "running"
    assert "get_job" in slow["message"]
    assert (ended.content[0].text, ended.meta["longrun/jobId"]) == (CSV, slow["jobId"])


async def test_a_key_is_shared_with_rest(store_url):
    with Shop(store_url).open() as shop:
        async with mcp_client(shop.url) as client, rest_client(shop.url, "acme-2") as rest:
            first = await client.call_tool("export", {"rows": 3, "idempotency_key": "order-0001"})
            key = {"Idempotency-Key": "order-0001"}
            again = await rest.post("/exports", json={"rows": 3}, headers=key)
            other = await client.call_tool("export", {"rows": 4, "idempotency_key": "order-0001"})
    assert again.headers["X-Job-Id"] == first.meta["longrun/jobId"]
    assert other.is_error and other.structured_content["error"] == "idempotency_key_reused"
    assert shop.runs == 1


async def test_nothing_of_a_jobs_record_reaches_its_caller():
    shop = Shop()
    shop.finish = None  # So that the handler raises.
    with served(shop.app) as url:
        async with mcp_client(url) as client:
            first = await client.call_tool("export", {"hold": True})
            [found] = await shop.longrun.async_jobs.search()
            again = await client.call_tool("get_job", {"jobId": found.id})
        job = await shop.longrun.async_jobs.inspect(found.id)
    assert job.path == "/exports" and "is_set" in job.traceback
    for result in (first, again):
        told = result.model_dump_json()
        assert result.is_error and "is_set" not in told and job.worker not in told


async def test_a_call_is_held_for_50_seconds_at_most():
    clock = VirtualClock()
    with Shop(clock=clock).open() as shop:
        async with mcp_client(shop.url) as client, anyio.create_task_group() as calls:
            results = []

            async def call():
                results.append(await client.call_tool("export", {"hold": True, "wait": 600}))

            calls.start_soon(call)
            await until(lambda: shop.runs)
            clock.advance(49)
            await anyio.sleep(0.1)
            assert not results
            clock.advance(1)
    assert results[0].structured_content["elapsedMs"] == 50_000


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_client_that_gives_up_does_not_stop_the_job(mode):
    arguments = {"hold": True, "idempotency_key": "order-0001"}
    with Shop().open() as shop:
        async with mcp_client(shop.url, mode=mode) as client, anyio.create_task_group() as calls:
            calls.start_soon(client.call_tool, "export", arguments)
            await until(lambda: shop.runs)
            calls.cancel_scope.cancel()
        async with mcp_client(shop.url, mode=mode) as client:
            shop.finish.set()
            again = await client.call_tool("export", arguments)
    assert (again.content[0].text, shop.runs) == (CSV, 1)


async def test_refusals_are_tool_errors_that_say_when_to_retry():
    limits = [Limit("2/minute", on="POST /exports")]
    with Shop(
        kind=Kind("export", max_running=1), limits=limits, clock=VirtualClock()
    ).open() as shop:
        async with mcp_client(shop.url) as client, rest_client(shop.url, "acme-1") as rest:
            await rest.post("/exports", json={"hold": True}, headers={"Prefer": "respond-async"})
            full, spent = [await client.call_tool("export", {}) for _ in range(2)]
    assert full.is_error and spent.is_error
    assert full.structured_content["error"] == "job_capacity_busy"
    assert spent.structured_content["error"] == "Rate limit exceeded"
    assert spent.structured_content["retryAfter"] == 30
    assert "Call again in 30 s" in full.content[0].text
    assert shop.runs == 1


async def test_strangers_start_nothing_and_other_accounts_see_nothing():
    with Shop().open() as shop:
        async with mcp_client(shop.url) as client:
            job_id = (await client.call_tool("export", {})).meta["longrun/jobId"]
        async with mcp_client(shop.url, token=None) as client:
            stranger = await client.call_tool("export", {})
        async with mcp_client(shop.url, token="other-1") as client:
            other = await client.call_tool("get_job", {"jobId": job_id})
    assert stranger.is_error and stranger.structured_content["error"] == "unauthorized"
    assert other.is_error and other.structured_content["error"] == "job_not_found"
    assert shop.runs == 1


@pytest.mark.parametrize(
    "limit",
    [
        Limit("100/hour"),
        Limit("100/hour", per="ip"),
        Limit("100/hour", per=lambda request: request.client, name="by a function"),
        Limit("100/hour", per=lambda request: request.path != "/mcp" or None, name="not on /mcp"),
        Limit("100/hour", on=["/exports", "/jobs/*"]),
        Limit("100/hour", on=["/mcp/tools/*", "/exports", "/jobs/*"]),
        Limit("100/hour", on=["/mcp/tools/export", "/jobs"]),
    ],
    ids=lambda limit: limit.name,
)
async def test_a_call_counts_once_on_a_limit(limit):
    with Shop(limits=[limit], clock=VirtualClock()).open() as shop:
        async with mcp_client(shop.url) as client, rest_client(shop.url, "acme-1") as rest:
            await client.list_tools()  # Or the client asks during its first call.
            before = int((await rest.get("/jobs")).headers["X-RateLimit-Remaining"])
            await client.call_tool("export", {})
            after = int((await rest.get("/jobs")).headers["X-RateLimit-Remaining"])
    assert before - after == 2  # The call, and the second look.


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_progress_always_rises_and_costs_no_tokens(mode):
    clock, reports = VirtualClock(), []
    limits = [Limit("5/day", on=["/exports", "/jobs/*"])]
    with Shop(limits=limits, clock=clock).open() as shop:

        async def on_progress(*report):
            reports.append(report)

        async def play():
            for count, done in enumerate([6, 2, 10], start=1):
                await until(lambda count=count: len(reports) == count)
                shop.done = done
                await anyio.sleep(0.05)
                while len(reports) == count:
                    clock.advance(1)
                    await anyio.sleep(0.1)
            shop.finish.set()

        async with mcp_client(shop.url, mode=mode) as client, anyio.create_task_group() as tasks:
            tasks.start_soon(play)
            result = await client.call_tool("export", {"hold": True}, progress_callback=on_progress)
        async with rest_client(shop.url, "acme-1") as rest:
            remaining = (await rest.get("/jobs")).headers["X-RateLimit-Remaining"]
    assert [it[:2] for it in reports] == [(1, 10), (6, 10), (8, 16), (16, 16)]
    assert reports[0][2] == "Loading"
    assert (result.content[0].text, remaining) == (CSV, "3")


async def test_a_call_with_progress_still_ends_at_its_wait():
    async def on_progress(*_):
        pass

    with Shop().open() as shop:
        async with mcp_client(shop.url) as client:
            held = {"hold": True, "wait": 1}
            result = await client.call_tool("export", held, progress_callback=on_progress)
    assert result.structured_content["status"] == "running"
    assert result.structured_content["elapsedMs"] >= 450


async def test_a_limit_on_the_endpoint_refuses_the_message():
    with Shop(limits=[Limit("1/day", per="ip", on="POST /mcp")]).open() as shop:
        async with rest_client(shop.url, None) as rest:
            message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
            answers = [await rest.post(path, json=message) for path in ("/mcp", "/mcp/")]
    assert [it.status_code for it in answers] == [200, 429]


@pytest.mark.parametrize("anyio_backend", ["trio"])
async def test_tools_work_on_trio(anyio_backend):
    shop = Shop()
    async with mcp_client("http://shop", transport=httpx2.ASGITransport(shop.app)) as client:
        job = (await client.call_tool("export", HELD)).structured_content
        shop.finish.set()
        ended = await client.call_tool("get_job", {"jobId": job["jobId"], "wait": 30})
    assert ended.content[0].text == CSV
