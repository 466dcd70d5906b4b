"""Keys, ranges and partial placeholders in the document."""

import pytest
from openapi_schema_validator import OAS31Validator

from longrun import Limit, Route
from tests.integrations.test_openapi import ERROR, described, json_of, longrun, spec_of


@pytest.mark.parametrize(
    ("key_pattern", "taken", "refused"),
    [
        (None, ["1", "order:12345:export", "~" * 255], ["", "a b", "é", "a" * 256]),
        ("[a-f]+|[0-9]+", ["abc", "123"], ["abc123", "a" * 256]),
        (r"(?i)[a-f]+\Z", ["ABC"], ["a b"]),  # JSON Schema cannot say it, so the text does.
    ],
)
def test_the_keys_schema_follows_key_pattern(key_pattern, taken, refused):
    lr = longrun()
    lr.key_pattern = key_pattern
    key, _ = described(spec_of(), lr)["paths"]["/exports"]["post"]["parameters"]
    assert [it for it in taken + refused if OAS31Validator(key["schema"]).is_valid(it)] == taken
    assert key_pattern is None or key_pattern in key["description"]


def test_a_poll_takes_a_range_and_a_cancel_does_not():
    poll, cancel = described(spec_of(), longrun())["paths"]["/jobs/{jobId}"].values()
    assert poll["responses"].keys() - cancel["responses"].keys() == {"206", "416"}
    assert all("Content-Range" in poll["responses"][it]["headers"] for it in ("206", "416"))
    assert {"Range", "If-Range"} < {it["name"] for it in poll["parameters"]}


@pytest.mark.parametrize(
    ("errors", "first"), [({}, "text/*"), ({"422": json_of({})}, "application/json")]
)
def test_an_undeclared_error_is_read_as_json_only_in_a_json_api(errors, first):
    spec = spec_of(responses={"200": json_of({}), **errors})
    content = described(spec, longrun())["paths"]["/exports"]["post"]["responses"]["409"]["content"]
    assert next(iter(content)) == first
    assert content["application/json"]["schema"] == {"anyOf": [ERROR, {}]}


@pytest.mark.parametrize(
    ("template", "pattern", "is_job"),
    [
        ("/export.{format}", "/export.<fmt>", True),
        ("/export.{format}", "/export.csv", True),
        ("/export.{format}", "/{name}.csv", True),
        ("/export.csv", "/export.{format}", True),
        ("/{name}", "/{year}-{month}.csv", True),
        ("/{a}-{b}", "/{a}.{b}", True),
        ("/export.{format}", "/import.{format}", False),
        ("/{name}.json", "/{name}.csv", False),
        ("/export", "/export.{format}", False),
    ],
)
def test_a_template_is_a_job_if_some_path_of_it_is(template, pattern, is_job):
    paths = described(spec_of(f"post {template}"), longrun(Route(pattern)))["paths"]
    assert ("202" in paths[template]["post"]["responses"]) == is_job


def test_a_rate_given_as_a_pair_is_put_in_words():
    paths = described(spec_of(), longrun(limits=[Limit((100, 300))]))["paths"]
    assert "100 every 300 s" in paths["/exports"]["post"]["responses"]["429"]["description"]
