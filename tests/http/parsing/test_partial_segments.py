"""Placeholders that are part of a segment, and other spellings of a request."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longrun import ConfigError, Limit, Longrun, Route, single_account
from longrun.core.patterns import parse_pattern

SEGMENTS = st.lists(st.sampled_from(["a", "b", ".", "{x}"]), min_size=1, max_size=5).map("".join)
PATTERNS = st.builds(
    lambda segments, rest: "/" + "/".join(segments + rest),
    st.lists(SEGMENTS, min_size=1, max_size=2),
    st.sampled_from([[], ["*"]]),
)


def service(*routes, **settings):
    return Longrun("memory://", identify=single_account(), routes=map(Route, routes), **settings)


def as_regex(pattern):
    return pattern.replace(".", r"\.").replace("{x}", "[^/]+").replace("/*", "(?s:/.*)?") + "/?$"


@given(st.lists(PATTERNS, unique=True, min_size=1, max_size=12), st.data())
def test_patterns_and_the_router_match_what_a_regex_would(patterns, data):
    near = data.draw(st.sampled_from(patterns)).replace("*", "{x}")
    path = re.sub(r"\{x\}", lambda _: data.draw(st.text("ab.", max_size=3)), near)
    path = re.sub("/+", "/", path) + data.draw(st.sampled_from(["", "", "a", "\n", "\n\n"]))
    expected = {it for it in patterns if re.match(as_regex(it), path)}
    longrun = service(limits=[Limit("1/s", on=it, name=it) for it in patterns])
    assert {limit.name for limit in longrun.applies_to("GET", path)[1]} == expected
    assert {it for it in patterns if parse_pattern(it).matches("GET", path)} == expected


@given(PATTERNS)
def test_a_pattern_matches_its_example(text):
    assert re.match(as_regex(text), parse_pattern(text).example())


def test_a_path_on_which_a_regex_would_never_end_is_answered():
    longrun = service("/{a}-{b}-{c}-{d}-{e}.{f}x")
    assert longrun.applies_to("GET", "/" + "-" * 1_000_000 + "x")[0] is None
    assert longrun.applies_to("GET", "/" + "-" * 1_000_000 + ".ax")[0] is not None


@pytest.mark.parametrize(
    ("method", "patterns"),
    [
        ("POST", ["/export.json", "/export.{f}", "/{n}.json", "/{n}.{f}", "/{n}", "/ex{n}/*"]),
        ("POST", ["/{n}json", "/expo{n}"]),
        ("HEAD", ["HEAD /export.json", "GET /export.json", "/export.json"]),
    ],
)
@pytest.mark.parametrize("order", [list, reversed])
def test_the_most_specific_route_wins(method, patterns, order):
    for at, winner in enumerate(patterns):
        route, _ = service(*order(patterns[at:])).applies_to(method, "/export.json")
        assert route.kind.name == winner


def test_a_final_line_feed_gains_no_exemption():
    longrun = service(limits=[Limit("1/s", exempt=["/health", "/a/{id}", "/static/*"])])
    paths = ["/health", "/health\n", "/a/\n", "/static/a\n"]
    assert [len(longrun.applies_to("GET", it)[1]) for it in paths] == [0, 1, 1, 0]


def test_jobs_path_takes_no_placeholder():
    with pytest.raises(ConfigError, match="plain path"):
        service(jobs_path="/v{n}/jobs")
