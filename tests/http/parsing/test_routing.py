from hypothesis import given
from hypothesis import strategies as st

from longrun import Limit, Longrun, Route, single_account
from longrun.core.patterns import parse_pattern

PATTERNS = st.builds(
    lambda method, segments, rest: f"{method}/{'/'.join(segments + rest)}",
    st.sampled_from(["", "GET ", "POST "]),
    st.lists(st.sampled_from(["a", "b", "{id}"]), max_size=3),
    st.sampled_from([[], ["*"]]),
)
PATHS = st.lists(st.sampled_from(["a", "b", "c", "", "{}", "*"]), max_size=4).map("/".join)


def service(**settings):
    return Longrun("memory://", identify=single_account(), **settings)


@given(st.lists(PATTERNS, unique=True, max_size=12), st.sampled_from(["GET", "PUT"]), PATHS)
def test_the_router_finds_what_trying_each_pattern_would(patterns, method, path):
    longrun = service(
        routes=map(Route, patterns), limits=[Limit("1/s", on=it, name=it) for it in patterns]
    )
    matching = {it for it in patterns if parse_pattern(it).matches(method, path)}
    route, limits = longrun.applies_to(method, f"/{path}")
    assert {limit.name for limit in limits} == matching
    assert route.kind.name in matching if matching else route is None


def test_the_most_specific_route_wins():
    patterns = ["POST /a/b", "/a/b", "/a/{id}", "/{x}/b", "/a/b/*", "/a/*", "/*"]
    for at, winner in enumerate(patterns):
        longrun = service(routes=map(Route, reversed(patterns[at:])))
        assert longrun.applies_to("POST", "/a/b")[0].kind.name == winner
    assert longrun.applies_to("GET", "/jobs/7")[0] is None


@given(st.data())
def test_limits_rank_by_breadth_and_only_then_by_slowness(data):
    ranked = [
        Limit("1/day"),
        Limit("2/second", on="/*"),
        Limit("1/hour", on="/a/*"),
        Limit("3/second", on="/a/b/*"),
        Limit("9/second", on=["/*", "/a/b"]),
        Limit("1/second", on="GET /a/{id}"),
    ]
    longrun = service(limits=data.draw(st.permutations(ranked)))
    assert list(longrun.applies_to("GET", "/a/b")[1]) == ranked
