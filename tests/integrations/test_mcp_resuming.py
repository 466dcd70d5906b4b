"""A job that began over MCP goes on in another worker."""

import pytest

from longrun import Kind
from longrun.testing import crash
from tests.integrations.serving import mcp_client
from tests.integrations.shop import CSV, Shop

pytestmark = pytest.mark.anyio


async def test_get_job_finds_a_resumed_job(sqlite_url):
    old, new = (
        Shop(sqlite_url, Kind("export", resumable=True), secret="long enough for a test")
        for _ in range(2)
    )
    new.finish.set()
    with old.open():
        async with mcp_client(old.url) as client:
            began = await client.call_tool("export", {"rows": 2, "hold": True, "wait": 0})
        old.longrun._engine.scout.close()
        crash(old.longrun)
    with new.open():
        async with mcp_client(new.url) as client:
            job_id = began.structured_content["jobId"]
            ended = await client.call_tool("get_job", {"jobId": job_id, "wait": 30})
    assert (ended.content[0].text, old.runs, new.runs) == (CSV * 2, 1, 1)
