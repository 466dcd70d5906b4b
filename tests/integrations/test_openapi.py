"""`describe` adds the live settings to a document, and keeps what the app declares."""

import copy
import re

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from openapi_schema_validator import OAS30Validator, OAS31Validator
from openapi_spec_validator import validate

from longrun import (
    Capacity,
    ConfigError,
    Kind,
    Limit,
    Longrun,
    Route,
    api_key_header,
    bearer_token,
    single_account,
)
from longrun.openapi import add_to_fastapi, describe
from tests.integrations.shop import Shop

OWN_ERROR = {"type": "object", "required": ["detail"]}
ERROR = {"$ref": "#/components/schemas/LongrunError"}


def longrun(*routes, **settings):
    settings.setdefault("identify", bearer_token({}))
    return Longrun("memory://", routes=routes or [Route("POST /exports")], **settings)


def spec_of(*operations, version="3.1.0", responses=None, **fields):
    paths = {}
    for method, path in (it.split() for it in operations or ["post /exports"]):
        names = re.findall(r"\{(\w+)\}", path)
        paths.setdefault(path, {})[method] = {
            "parameters": [
                {"name": it, "in": "path", "required": True, "schema": {}} for it in names
            ],
            "responses": responses or {"200": {"description": "CSV", "content": {"text/csv": {}}}},
        }
    return {"openapi": version, "info": {"title": "t", "version": "1"}, "paths": paths, **fields}


def described(spec, lr):
    before = copy.deepcopy(spec)
    document = describe(spec, lr)
    validate(document)
    assert spec == before
    assert describe(document, lr) == document
    return document


def json_of(schema):
    return {"description": "Ours", "content": {"application/json": {"schema": schema}}}


@pytest.mark.parametrize("version", ["3.0.3", "3.1.0"])
def test_each_operation_gets_what_applies_to_it(version):
    lr = longrun(
        Route("POST /lists/<int:id>/export", Kind("export", max_running=3), require_key=True),
        limits=[
            Limit("5/minute", per="ip", on="/lists/*"),
            Capacity(8, on="/search", error="full"),
        ],
        jobs_path="/v1/work",
        header_prefix="Acme-",
        wait=20,
    )
    operations = ["post /lists/{list}/export", "get /lists", "get /search", "get /health"]
    spec = spec_of(*operations, version=version)
    paths = described(spec, lr)["paths"]

    export = paths["/lists/{list}/export"]["post"]
    _, key, prefer = export["parameters"]
    assert (key["name"], key["required"]) == ("Idempotency-Key", True)
    assert "20 s" in prefer["description"]
    assert " ".join(sorted(export["responses"])) == "200 202 400 401 408 409 410 413 429 500 503"
    assert {"Location", "Retry-After", "Acme-Job-Id", "Acme-Job-Status"} < {
        *export["responses"]["202"]["headers"]
    }
    assert "3 jobs" in export["responses"]["429"]["description"]
    assert "5/minute for each address" in export["responses"]["429"]["description"]

    lists, search = paths["/lists"]["get"]["responses"], paths["/search"]["get"]["responses"]
    assert {*lists} == {*search} == {"200", "429"}
    assert "X-RateLimit-Reset" in lists["200"]["headers"] and "headers" not in search["200"]
    assert "`full`" in search["429"]["description"]
    assert paths["/health"] == spec["paths"]["/health"]

    own = [paths["/v1/work"]["get"], *paths["/v1/work/{jobId}"].values()]
    assert [it["operationId"] for it in own] == ["listJobs", "getJob", "cancelJob"]
    assert all(it["tags"] == ["Background Jobs"] for it in own)
    assert "text/csv" in own[1]["responses"]["200"]["content"]


def test_only_endings_that_can_happen_are_listed():
    def responses(kind, **settings):
        document = described(spec_of(), longrun(Route("POST /exports", kind), **settings))
        return document["paths"]["/exports"]["post"]["responses"]

    plain = responses(Kind("a"), identify=single_account())
    stoppable = responses(Kind("a", cancellable=True, timeout=60))
    assert {*stoppable} - {*plain} == {"401", "504"}
    assert "job_cancelled" in stoppable["410"]["description"]
    assert "job_cancelled" not in plain["410"]["description"]


@pytest.mark.parametrize("status", [409, "409", "4XX", "default"])
def test_the_apps_own_error_stays_possible_beside_longruns(status):
    shared = {"Problem": json_of(OWN_ERROR)}
    responses = {"200": json_of({}), status: {"$ref": "#/components/responses/Problem"}}
    spec = spec_of(responses=responses, components={"responses": shared})
    document = described(spec, longrun())
    start, poll = document["paths"]["/exports"]["post"], document["paths"]["/jobs/{jobId}"]["get"]
    conflict = start["responses"]["409"]
    assert conflict["content"]["application/json"]["schema"] == {"anyOf": [OWN_ERROR, ERROR]}
    assert conflict["description"].startswith("Ours")
    assert "anyOf" not in start["responses"]["202"]["content"]["application/json"]["schema"]
    polled = poll["responses"][str(status)]["content"]["application/json"]["schema"]
    assert OWN_ERROR in polled.get("anyOf", [polled])
    assert document["components"]["responses"] == shared


def test_declared_parameters_names_and_security_are_kept():
    key = {"name": "idempotency-key", "in": "header", "schema": {"type": "string"}}
    components = {
        "parameters": {"Key": key},
        "securitySchemes": {"own": {"type": "http", "scheme": "basic"}},
    }
    spec = spec_of(components=components)
    spec["paths"]["/exports"]["parameters"] = [{"$ref": "#/components/parameters/Key"}]
    spec["paths"]["/exports"]["post"] |= {"operationId": "getJob", "security": [{"own": []}]}
    paths = described(spec, longrun())["paths"]
    start, poll = paths["/exports"]["post"], paths["/jobs/{jobId}"]["get"]
    assert [it["name"] for it in start["parameters"]] == ["Prefer"]
    assert poll["security"] == [{"own": []}]
    assert start["responses"]["202"]["links"]["getJob"]["operationId"] == poll["operationId"]


def test_a_ready_made_identify_gives_the_security_scheme():
    document = described(spec_of(), longrun(identify=api_key_header("X-Key", {})))
    (name, scheme), *_ = document["components"]["securitySchemes"].items()
    assert scheme == {"type": "apiKey", "in": "header", "name": "X-Key"}
    assert document["paths"]["/jobs"]["get"]["security"] == [{name: []}]


def test_a_template_covers_a_route_that_is_one_of_its_paths():
    spec = spec_of("get /reports/{name}", "get /users/{name}")
    paths = described(spec, longrun(Route("GET /reports/annual")))["paths"]
    assert "202" in paths["/reports/{name}"]["get"]["responses"]
    assert "202" not in paths["/users/{name}"]["get"]["responses"]


@pytest.mark.parametrize(
    ("route", "jobs_path", "jobs_servers"),
    [
        ("POST /v1/exports", "/v1/jobs", None),
        ("POST /exports", "/jobs", None),  # /v1 is a mount prefix.
        ("POST /v1/exports", "/jobs", [{"url": "https://api.example"}]),
    ],
)
def test_paths_are_relative_to_the_server(route, jobs_path, jobs_servers):
    spec = spec_of(servers=[{"url": "https://api.example/v1"}])
    lr = longrun(Route(route), jobs_path=jobs_path, limits=[Limit("1/hour", on=jobs_path)])
    paths = described(spec, lr)["paths"]
    assert "202" in paths["/exports"]["post"]["responses"]
    assert "429" in paths["/jobs"]["get"]["responses"]
    assert paths["/jobs"].get("servers") == jobs_servers


@pytest.mark.parametrize(
    ("version", "validator"), [("3.0.3", OAS30Validator), ("3.1.0", OAS31Validator)]
)
def test_real_answers_fit_their_schemas(version, validator):
    shop = Shop()
    components = describe(spec_of(version=version), shop.longrun)["components"]
    with TestClient(shop.app, headers={"Authorization": "Bearer acme-1"}) as client:
        at_once = {"Prefer": "respond-async"}
        answers = [
            ("RunningJob", client.post("/exports", json={"hold": True}, headers=at_once)),
            ("RunningJob", client.post("/exports", json={}, headers=at_once)),
            ("JobList", client.get("/jobs")),
            ("Error", client.get("/jobs/none")),
        ]
        shop.finish.set()
    for name, answer in answers:
        schema = {"$ref": f"#/components/schemas/Longrun{name}", "components": components}
        validator(schema).validate(answer.json())
        assert not validator(schema).is_valid({})


def test_one_line_hooks_it_into_fastapi():
    app = FastAPI()
    add_to_fastapi(app, longrun())
    app.post("/exports")(lambda rows: None)
    document = TestClient(app).get("/openapi.json").json()
    validate(document)
    assert {"200", "202", "422"} < {*document["paths"]["/exports"]["post"]["responses"]}
    assert app.openapi() is app.openapi()


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"swagger": "2.0"}, "OpenAPI 3"),
        ('{"openapi": "3.1.0"}', "as a dict"),
        (
            spec_of(responses={"200": {"$ref": "#/components/responses/Gone"}}),
            "Gone.* leads nowhere",
        ),
    ],
)
def test_a_wrong_document_is_named(spec, cause):
    with pytest.raises(ConfigError, match=cause):
        describe(spec, longrun())
