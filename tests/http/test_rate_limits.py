"""Token buckets as callers see them."""

from itertools import permutations

import pytest

from longrun import Kind, Limit
from tests.http.harness import ALICE, ALICE_2, BOB, KEY, Reply, on_memory


def figures(answer):
    return tuple(answer.header(f"X-RateLimit-{it}") for it in ("Limit", "Remaining", "Reset"))


def admitted(api, count, path="/other", **options):
    return sum(api.get(path, **options).status == 200 for _ in range(count))


def test_a_bucket_starts_full_and_its_tokens_return_one_by_one(serve, app, clock):
    api = serve(limits=[Limit("5/minute")])
    assert figures(api.get("/other")) == ("5", "4", "2030-01-01T00:00:12Z")
    assert admitted(api, 5) == 4
    clock.advance(11.5)
    refusal = api.post()
    assert (refusal.error, refusal.json()["retryAfter"]) == ((429, "Rate limit exceeded"), 1)
    assert (figures(refusal), app.runs) == (("5", "0", "2030-01-01T00:01:00Z"), 5)
    clock.advance(0.5)
    assert admitted(api, 2) == 1
    clock.advance(3600)
    assert admitted(api, 6) == 5


def test_a_window_refills_all_at_once_a_period_after_its_first_token(serve, clock):
    api = serve(limits=[Limit("3/minute", refill="window")])
    clock.advance(10.5)
    assert figures(api.get("/other")) == ("3", "2", "2030-01-01T00:01:11Z")
    clock.advance(59)
    assert admitted(api, 3) == 2
    clock.advance(1)
    assert admitted(api, 4) == 3


@pytest.mark.parametrize(("at", "retry_after"), [(0.5, 2), (1, 1), (1.9, 1)])
def test_a_retry_after_the_stated_wait_is_admitted(serve, clock, at, retry_after):
    api = serve(limits=[Limit("1/2 seconds")])
    api.get("/other")
    clock.advance(at)
    assert api.get("/other").header("Retry-After") == str(retry_after)
    clock.advance(retry_after)
    assert api.get("/other").status == 200


@pytest.mark.parametrize("refill", ["smooth", "window"])
def test_a_wall_clock_that_steps_back_locks_nobody_out(serve, clock, refill):
    api = serve(limits=[Limit("1/minute", refill=refill)])
    api.get("/other")
    clock.step_wall_clock(-3600)
    assert api.get("/other").header("Retry-After") == "60"
    clock.advance(60)
    assert admitted(api, 2) == 1


@on_memory
def test_burst_and_cost(serve, clock):
    api = serve(limits=[Limit("1/second", burst=10, cost=4)])
    assert admitted(api, 3) == 2
    refusal = api.get("/other")
    assert (figures(refusal)[:2], refusal.header("Retry-After")) == (("10", "2"), "2")


@on_memory
@pytest.mark.parametrize(
    ("per", "expected"),
    [("credential", [1, 1, 1, 1, 0]), ("account", [1, 0, 1, 1, 0]), ("ip", [1, 0, 0, 0, 0])],
)
def test_whose_bucket_it_is_and_strangers_count_by_address(serve, per, expected):
    api = serve(limits=[Limit("1/hour", per=per)])
    tokens = (ALICE, ALICE_2, BOB, None, "made-up")
    assert [admitted(api, 1, token=token) for token in tokens] == expected


@on_memory
def test_functions_choose_the_rate_and_the_bucket_or_skip_the_limit(serve):
    def plan(caller):
        return {"alice": "3/hour", "bob": None}[caller.account] if caller else "1/hour"

    team = Limit("2/hour", per=lambda it: it.headers.get("X-Team"), on="/team", name="team")
    api = serve(limits=[Limit(plan, on="/other", name="plan"), team])
    assert [admitted(api, 5, token=token) for token in (ALICE, BOB, None)] == [3, 5, 1]
    teams = [{"X-Team": "red"}, {"X-Team": "blue"}, {}]
    assert [admitted(api, 3, "/team", headers=it) for it in teams] == [2, 2, 3]


def test_a_smaller_plan_locks_nobody_out_beyond_its_period(serve, clock):
    plans = {"alice": "1000/minute"}
    api = serve(limits=[Limit(lambda caller: plans[caller.account], cost=10, name="plan")])
    assert admitted(api, 5) == 5
    plans["alice"] = "10/minute"
    assert api.get("/other").header("Retry-After") == "60"
    clock.advance(60)
    assert admitted(api, 2) == 1


@on_memory
def test_one_limit_over_several_routes_is_one_bucket(serve):
    api = serve(limits=[Limit("3/hour", on=["GET /a/{id}", "/b/*"], exempt="/b/health")])
    for method, path in [("GET", "/a/1"), ("HEAD", "/a/2/"), ("PUT", "/b")]:
        assert figures(api.request(method, path))[0] == "3"
    assert api.get("/b/c/d").status == 429
    for method, path in [("GET", "/b/health"), ("POST", "/a/1"), ("GET", "/a/1/2"), ("GET", "/a")]:
        assert figures(api.request(method, path)) == (None, None, None)


@on_memory
def test_limits_of_one_name_share_a_bucket_at_their_own_costs(serve):
    api = serve(limits=[Limit("9/hour", name="all"), Limit("9/hour", on="/a", cost=5, name="all")])
    assert [figures(api.get(path))[1] for path in ("/other", "/a", "/other")] == ["8", "3", "2"]


@on_memory
@pytest.mark.parametrize("order", list(permutations(range(3)))[::2])
def test_broader_limits_count_first_whatever_their_order(serve, order):
    limits = [Limit("4/hour"), Limit("2/hour", on="/a/*"), Limit("1/hour", on="GET /a/b")]
    api = serve(limits=[limits[at] for at in order])
    answers = [api.get("/a/b") for _ in range(5)]
    assert [it.status for it in answers] == [200, 429, 429, 429, 429]
    assert [figures(it)[0] for it in answers] == ["1", "1", "2", "2", "4"]


@on_memory
def test_of_equal_limits_the_slower_rate_is_reported(serve):
    plan = Limit(lambda caller: "7/day" if caller else "7/second", name="plan")
    api = serve(limits=[Limit("100/day"), plan, Limit("5/second")])
    assert figures(api.get("/other"))[0] == "7"
    assert figures(api.get("/other", token=None))[0] == "100"


@on_memory
def test_every_answer_of_a_job_route_has_figures_of_its_own(serve, app):
    api = serve(Kind("export", max_running=1), limits=[Limit("9/hour", on="POST /exports")])
    app.hold()
    accepted = api.post(key=KEY, prefer="wait=0")
    answers = [
        accepted,
        api.post(key=KEY, prefer="wait=0"),
        api.post(body=b"b"),
        api.post(key="two words"),
    ]
    app.release()
    assert figures(api.outcome(accepted.job_id)) == (None, None, None)
    answers.append(api.post(key=KEY))
    assert [it.status for it in answers] == [202, 202, 429, 400, 200]
    assert [figures(it)[1] for it in answers] == ["8", "7", "6", "5", "4"]


@on_memory
def test_a_poll_counts_toward_the_limits_of_its_own_path(serve):
    api = serve(limits=[Limit("2/hour", on="GET /jobs/*")])
    url = f"/jobs/{api.post().job_id}"
    assert admitted(api, 3, url) == 2
    assert api.get(url).job_status is None


@on_memory
def test_longruns_figures_replace_the_apps(serve, app):
    app.reply = Reply(headers=[("Content-Type", "text/plain"), ("X-RateLimit-Limit", "1000")])
    api = serve(limits=[Limit("9/hour")])
    assert figures(api.post())[0] == figures(api.get("/other"))[0] == "9"
