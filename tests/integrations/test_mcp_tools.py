"""What a tool's arguments become, and what its answers become."""

import base64
import dataclasses
import json

import msgspec
import pytest
from fastapi import Response
from mcp import MCPError
from starlette.applications import Starlette
from starlette.middleware.gzip import GZipMiddleware
from starlette.routing import Mount

from longrun import ConfigError, Longrun, Route, single_account
from longrun.asgi import LongrunMiddleware
from longrun.mcp import McpMiddleware, Tool
from tests.integrations.serving import mcp_client, rest_client, served
from tests.integrations.shop import CSV, Export, Shop

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def shop():
    with Shop(mcp={"allowed_origins": "https://app.example/"}).open() as shop:
        yield shop


async def call(shop, tool, **arguments):
    async with mcp_client(shop.url) as client:
        return await client.call_tool(tool, arguments)


async def test_only_job_routes_offer_a_key_and_a_wait(shop):
    async with mcp_client(shop.url) as client:
        tools = {it.name: it.input_schema for it in (await client.list_tools()).tools}
        with pytest.raises(MCPError, match="no tool 'exprot'"):
            await client.call_tool("exprot", {})
    assert [*tools["export"]["properties"]] == ["rows", "hold", "idempotency_key", "wait"]
    assert [*tools["get_job"]["properties"]] == ["jobId", "wait"]
    assert [*tools["look"]["properties"]] == ["name", "q", "tags"]
    assert (tools["export"]["required"], tools["look"]["required"]) == ([], ["name"])


@pytest.mark.parametrize("text", ["a?b=c#d", "%2F..%2F", "x&q=y +z", "Zoë {name}", "..."])
async def test_arguments_in_a_path_or_query_stay_text(shop, text):
    echo = (await call(shop, "look", name=text, q=f"/{text}\r\n")).structured_content
    assert (echo["name"], echo["query"]) == (text, [["q", f"/{text}\r\n"]])


async def test_arguments_go_to_the_path_the_query_and_the_body(shop):
    look = (await call(shop, "look", name=7, q=None, tags=[1, True, "x"])).structured_content
    change = (await call(shop, "change", name="n", q="a", rows=2)).structured_content
    assert (look["name"], look["query"]) == ("7", [["tags", "1"], ["tags", "true"], ["tags", "x"]])
    assert (change["query"], json.loads(change["body"])) == ([["q", "a"]], {"rows": 2})


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        *(("look", {"name": it}, "no '/'") for it in ("a/b", "..", "", "a\n", ["a"])),
        ("look", {}, "name is required"),
        ("get_job", {"jobId": ""}, "jobId must be"),
        ("export", {"Rows": 1}, "no argument 'Rows'. Its own arguments are: rows, hold"),
        *(("export", {"wait": it}, "wait must be") for it in (-1, "soon", "nan", True, [])),
        *(("export", {"idempotency_key": it}, "1 to 255") for it in ("", "order-0001\r\nA: b")),
    ],
)
async def test_a_bad_argument_is_named_and_starts_nothing(shop, tool, arguments, cause):
    runs = shop.runs
    result = await call(shop, tool, **arguments)
    assert result.is_error and cause in result.structured_content["message"]
    assert shop.runs == runs


async def test_the_route_checks_values_and_a_crash_tells_nothing(shop):
    invalid, crashed = await call(shop, "export", rows="many"), await call(shop, "crash")
    assert invalid.is_error and invalid.structured_content["detail"][0]["loc"] == ["body", "rows"]
    assert crashed.is_error and "hunter2" not in crashed.model_dump_json()


async def test_the_route_sees_the_caller_and_not_the_mcp_message(shop):
    headers = {"Cookie": "a=b", "Idempotency-Key": "for-every-call", "Prefer": "respond-async"}
    async with mcp_client(shop.url, headers=headers) as client:
        echo = (await client.call_tool("look", {"name": "n"})).structured_content
    assert echo["client"] == "127.0.0.1"
    assert (echo["headers"]["authorization"], echo["headers"]["cookie"]) == ("Bearer acme-1", "a=b")
    assert {*echo["headers"]} <= {
        *("host", "connection", "user-agent", "authorization", "cookie", "accept")
    }


async def test_each_type_of_answer_becomes_fitting_content(shop):
    async def answer(media_type, body, status=200, **headers):
        headers["Content-Type"] = media_type
        return await call(shop, "answer", status=status, body=body, headers=headers)

    assert (await answer("text/csv; charset=latin-1", "Zoë")).content[0].text == "Zoë"
    assert (await answer("application/json", "[1]")).content[0].text == "[1]"
    half_a_character = r'{"name": "\ud800"}'
    assert (await answer("application/json", half_a_character)).content[0].text == half_a_character
    assert base64.b64decode((await answer("image/png", "\x89P")).content[0].data) == b"\x89P"
    for media_type in ("application/pdf", "text/plain"):
        blob = (await answer(media_type, "\xff\0")).content[0].resource
        assert (base64.b64decode(blob.blob), blob.mime_type) == (b"\xff\0", media_type)
    own_202 = await answer("application/json", '{"queued": 1}', 202)
    assert own_202.structured_content == {"queued": 1}
    assert (await answer("text/plain", "", 204)).structured_content["status"] == "completed"
    busy = await answer("text/plain", "Busy", 503, **{"Retry-After": "7"})
    assert busy.is_error and busy.structured_content["retryAfter"] == 7
    moved = await answer("text/plain", "", 307, Location="/answers/")
    assert moved.is_error and moved.structured_content["location"] == "/answers/"


async def test_a_large_answer_is_left_for_rest_under_the_mount_prefix():
    shop = Shop()
    with shop.open(Starlette(routes=[Mount("/api", shop.app)])):
        async with mcp_client(f"{shop.url}/api") as client, rest_client(shop.url, "acme-1") as rest:
            result = await client.call_tool("export", {"rows": 20_000})
            download = await rest.get(result.structured_content["statusUrl"])
    assert not result.is_error and result.structured_content["bytes"] == len(download.content)
    assert download.text == CSV * 20_000


async def test_middleware_outside_longrun_guards_tools_too():
    shop = Shop()
    shop.app.add_middleware(GZipMiddleware, minimum_size=1)

    @shop.app.middleware("http")
    async def guard(request, call_next):
        is_closed = request.url.path == "/answers"
        return Response("Closed", 403) if is_closed else await call_next(request)

    with shop.open():
        closed, export = await call(shop, "answer"), await call(shop, "export")
    assert closed.is_error and closed.structured_content["message"] == "Closed"
    assert export.content[0].text == CSV


async def test_any_asgi_app_can_have_tools_with_no_lifespan():
    longrun = Longrun(
        "memory://", identify=single_account(), routes=[Route("/x", require_key=True)]
    )
    app = McpMiddleware(Response("made"), longrun, [Tool("make", "post /x")])
    with served(app, lifespan="off") as url:
        async with mcp_client(url) as client:
            listed = (await client.list_tools()).tools[0]
            made = await client.call_tool("make", {"idempotency_key": "order-0001"})
    assert (listed.input_schema["required"], made.content[0].text) == (["idempotency_key"], "made")


@pytest.mark.parametrize(
    ("origin", "status"), [("https://app.example", 200), ("https://other.example", 403)]
)
async def test_only_listed_web_pages_may_call(shop, origin, status):
    async with rest_client(shop.url, "acme-1", {"Origin": origin}) as rest:
        answer = await rest.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    assert answer.status_code == status


class Struct(msgspec.Struct):
    rows: int


@dataclasses.dataclass
class Plain:
    rows: int


@pytest.mark.parametrize("shape", [Struct, Plain])
def test_a_class_gives_its_fields_as_arguments(shape):
    schema = Tool("t", "POST /a/:id", arguments=shape).schema
    assert (schema["type"], schema["required"]) == ("object", ["id", "rows"])
    assert schema["properties"]["rows"]["type"] == "integer"


def middleware(*tools, app=None, **options):
    longrun = Longrun("memory://", identify=single_account(), routes=[Route("POST /x")])
    return McpMiddleware(app and app(None, longrun), longrun, tools, **options)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Tool("my tool", "POST /x"), "name is letters"),
        (lambda: Tool("t", "/x"), "needs one method"),
        (lambda: Tool("t", "GET /x/*"), "no final wildcard"),
        (lambda: Tool("t", "POST /x", arguments={"rows": int}), "must be a JSON Schema"),
        (lambda: Tool("t", "POST /x", arguments=Export()), "must be a JSON Schema"),
        (lambda: middleware(Tool("get_job", "POST /x")), "two tools named 'get_job'"),
        (lambda: middleware(Tool("t", "POST /x", query="wait")), "'wait' .* is longrun's own"),
        (lambda: middleware("POST /x"), "list of Tool"),
        (lambda: middleware(path="mcp"), "path must be"),
        (lambda: middleware(app=LongrunMiddleware), "takes the place of"),
    ],
)
def test_a_wrong_setting_names_its_cure(build, cause):
    with pytest.raises(ConfigError, match=cause):
        build()
