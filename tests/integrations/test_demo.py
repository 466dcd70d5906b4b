"""The demo's /mcp and /openapi.json, over real HTTP."""

import httpx2
import pytest
import schemathesis
from hypothesis import given, seed, settings
from openapi_spec_validator import validate
from schemathesis.specs.openapi import checks

from longrun.demo.app import GETS, POSTS, create_app
from longrun.testing import VirtualClock
from tests.integrations.serving import mcp_client, rest_client, served

TOKEN = "smbk_acme_1"
DESCRIBED = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
    schemathesis.checks.not_a_server_error,
]


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def url(tmp_path, clock):
    with served(create_app("memory://", tmp_path / "ledger.db", clock=clock, drain=0)) as url:
        yield url


async def credits(rest):
    return (await rest.get("/api/v1/me")).json()["credits"]


async def remaining(request):
    return int((await request).headers["X-RateLimit-Remaining"])


async def begin_over_mcp(client, rest, fields):
    job = (await client.call_tool("export_leads", fields | {"wait": 0})).structured_content
    return (await rest.get(job["statusUrl"], headers={"Prefer": "wait=30"})).text


async def begin_over_rest(client, rest, fields):
    job = await rest.post("/api/v1/leads/export", json=fields, headers={"Prefer": "respond-async"})
    result = await client.call_tool("get_job", {"jobId": job.json()["jobId"], "wait": 30})
    return result.content[0].text


@pytest.mark.anyio
@pytest.mark.parametrize("export", [begin_over_mcp, begin_over_rest])
async def test_an_export_crosses_protocols_with_one_charge_and_one_count(url, export):
    async with mcp_client(url, TOKEN) as client, rest_client(url, TOKEN) as rest:
        before = await credits(rest)
        csv = await export(client, rest, {"limit": 7, "seconds": 1})
        assert len(csv.splitlines()) == 1 + 7
        assert before - await credits(rest) == 7
        assert await remaining(rest.post("/api/v1/leads/export", json={"maxCredits": 0})) == 5 - 2


@pytest.mark.anyio
async def test_each_tool_call_takes_one_token_of_the_integrations_limit(url):
    async with mcp_client(url, TOKEN) as client, rest_client(url, "smbk_acme_2") as rest:
        await client.call_tool("export_leads", {"limit": 1})
        await client.call_tool("connect_integration", {"crm": "paper"})
        listed = await client.call_tool("list_integrations", {})
        assert listed.structured_content == {"integrations": [{"crm": "paper"}]}
        for expected in range(60 - 4, -1, -1):
            assert await remaining(rest.get("/api/v1/integrations")) == expected
        refused = await client.call_tool("export_leads", {})
    assert refused.is_error and refused.structured_content["retryAfter"] == 60


@pytest.mark.anyio
async def test_the_endpoint_has_a_limit_for_each_address(url):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    async with rest_client(url, TOKEN) as signed_in, rest_client(url, None) as stranger:
        assert await remaining(signed_in.post("/mcp", json=message)) == 59
        assert await remaining(stranger.post("/mcp", json=message)) == 58


def test_the_document_is_valid_and_lists_every_route(url):
    document = httpx2.get(f"{url}/openapi.json", trust_env=False).json()
    validate(document)
    assert {*GETS, *POSTS, "/api/v1/jobs", "/api/v1/jobs/{jobId}"} < {*document["paths"]}


def test_schemathesis_finds_no_answer_that_the_document_misses(tmp_path, clock):
    statuses = set()

    def check(case, token=TOKEN):
        answer = case.call(headers={"Authorization": f"Bearer {token}"})
        case.validate_response(answer, checks=DESCRIBED)
        statuses.add(answer.status_code)
        return answer

    def follow(job_id):
        for method in ("GET", "DELETE"):
            check(api["/api/v1/jobs/{jobId}"][method].Case(path_parameters={"jobId": job_id}))

    def explore(operation):
        @seed(1)
        @settings(max_examples=5)
        @given(
            operation.as_strategy()
            | operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE)
        )
        def run(case):
            check(case, token="unknown")
            if job_id := check(case).headers.get("x-smbsb-job-id"):
                job_ids.extend(job_id)
                follow(*job_id)

        run()
        clock.advance(60)  # Refills the limits.

    job_ids = []
    app = create_app("memory://", tmp_path / "ledger.db", clock=clock, wait=0, drain=0)
    with served(app) as url:
        api = schemathesis.openapi.from_url(f"{url}/openapi.json")
        for operation in api.get_all_operations():
            explore(operation.ok())
        for _ in range(6):  # One more than its limit.
            check(api["/api/v1/leads/export"]["POST"].Case())
        clock.advance(3600)
        for job_id in job_ids:
            follow(job_id)
    assert statuses >= {200, 202, 400, 401, 404, 410, 429}
