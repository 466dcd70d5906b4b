"""A simulation follows the policy that it is given, and leaves the original alone."""

import subprocess
import sys
from datetime import timedelta

import pytest

from longrun import Capacity, ConfigError, Jobs, Kind, Limit, single_account
from longrun.simulation import ClockStep, Crash, Habits, Outage, Pause, Scenario, Traffic, simulate
from longrun.stores import MemoryStore
from tests.simulation.support import policy, scenario
from tests.support.processes import PROJECT_ROOT


def troubled():
    faults = [Crash(50, 5, every=130), Pause(90, 40), Outage(200, 40), ClockStep(300, 30)]
    habits = {"hang_up": 10, "keyed": 0.8, "poll_wait": 5, "come_back": (10, 200), "wait": 8}
    played = scenario("4/minute", accounts=3, seconds=(0.1, 60), faults=faults, habits=habits)
    limits = [Limit("10/minute"), Capacity(4, on="POST /work")]
    return played, policy(limits, kind={"max_running": 2, "keep": 60, "remember": 60})


def test_one_seed_gives_one_report():
    first, again, other = (simulate(*troubled(), seed=seed) for seed in (1, 1, 2))
    assert first == again
    assert first.timeline != other.timeline


def test_every_store_tells_the_same_story(shared_store_url):
    in_memory = simulate(*troubled())
    assert in_memory.count(410) and in_memory.count(404) and in_memory.count("job_interrupted")
    assert simulate(*troubled(), store=shared_store_url) == in_memory


def test_every_store_evicts_the_same_answers(shared_store_url):
    played, rules = scenario(habits={"come_back": (10, 200)}), policy(max_finished=10)
    in_memory = simulate(played, rules)
    assert in_memory.evicted > 50
    assert simulate(played, rules, store=shared_store_url) == in_memory


def test_the_policys_store_hook_and_lookup_are_never_used(tmp_path):
    used = []
    store = f"sqlite:///{tmp_path}/real.db"
    rules = policy(store=store, identify=used.append, on_event=used.append)
    assert simulate(scenario(), rules).count(200) > 50
    assert not used and not list(tmp_path.iterdir())


def test_a_simulation_starts_no_thread():
    """In an interpreter of its own, since what other tests have left may start one."""
    script = """
import threading
from longrun.simulation import simulate
from tests.simulation.support import policy, scenario
simulate(scenario(), policy())
print(threading.active_count())"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=PROJECT_ROOT).strip() == b"1"


@pytest.mark.parametrize("kind", ["memory", "sqlite"])
def test_a_store_that_a_service_uses_is_refused(kind, sqlite_url):
    store = MemoryStore() if kind == "memory" else sqlite_url
    with Jobs(store) as jobs:
        job = jobs.run(Kind("real"), int, "7", account="acme")
        with pytest.raises(ConfigError, match="used before"):
            simulate(scenario(), policy(), store=store)
        assert jobs.get(job.id, account="acme").result == 7


def test_a_memory_store_over_its_budget_may_drop_answers_early():
    played = scenario(accounts=3, size=10_000, habits={"come_back": 200, "keyed": 0.5})
    report = simulate(played, policy(), store="memory://?max_bytes=400000")
    assert report.count("job_result_expired") > 0
    assert 100_000 < report.most_kept_bytes < 400_000


def test_waits_paths_and_headers_are_the_policys():
    rules = policy(wait=10, retry_after=20, jobs_path="/v2/tasks", header_prefix="Acme-")
    report = simulate(scenario(seconds=35), rules)
    (calls,) = report.traffic
    assert report.answers == {"200 answered": calls.made, "202 running": 2 * calls.made}
    assert calls.slowest == 50


def test_a_job_stops_at_its_kinds_timeout():
    report = simulate(scenario(seconds=(5, 20)), policy(kind={"timeout": 10, "cancellable": True}))
    assert report.count("504 job_timed_out") == report.traffic[0].failed > 20
    assert 9 < report.traffic[0].slowest < 10


def test_an_answer_can_be_too_large():
    report = simulate(scenario(size=2000), policy(max_result_bytes=1000))
    assert report.count("job_result_too_large") == report.requests
    assert report.most_kept_bytes == 0


def test_frees_key_reads_the_error_that_the_scenario_names():
    played = scenario(statuses={"402 no_credit": 1}, habits={"come_back": 30}, end=300)
    frees = policy(route={"frees_key": lambda answer: answer.json()["error"] == "no_credit"})
    made = simulate(played, policy()).jobs_started
    assert simulate(played, frees).jobs_started == 2 * made


def test_limits_by_plan_see_the_scenarios_accounts_and_headers():
    by_plan = Limit(lambda caller: "1/hour" if caller.account == "free" else None, name="plan")
    by_team = Limit("2/hour", per=lambda request: request.headers.get("X-Team"), name="team")
    traffic = [
        Traffic("free", "1/minute", accounts=["free"], seconds=0),
        Traffic("paid", "1/minute", seconds=0),
        Traffic("team", "1/minute", accounts=5, headers={"X-Team": "red"}, seconds=0),
    ]
    for it in traffic:
        it.habits = Habits(retries=0)
    played = Scenario("plans", timedelta(minutes=20), traffic)
    free, paid, team = simulate(played, policy([by_plan, by_team])).traffic
    assert (free.succeeded, paid.succeeded, team.succeeded) == (1, paid.made, 2)


def test_with_single_account_all_callers_share_one_cap():
    rules = policy(kind={"max_running": 2}, identify=single_account())
    assert simulate(scenario(accounts=10), rules).most_running == 2


def test_other_routes_meet_limits_but_start_no_job():
    played = scenario("1/second", to="GET /items/{id}", habits={"retries": 0}, seconds=0)
    report = simulate(played, policy([Limit("5/minute", refill="window")]))
    assert (report.jobs_started, report.count(200)) == (0, 50)


def test_progress_rises_to_one():
    shares = []
    simulate(scenario(), policy(), on_progress=shares.append)
    assert shares == sorted(set(shares)) and len(shares) > 100 and shares[-1] == 1


def test_scaling_leaves_the_scenario_as_it_was():
    played = scenario(seconds=0)
    usual = simulate(played, policy()).requests
    assert simulate(played.scaled(10), policy()).requests == pytest.approx(10 * usual, rel=0.25)
    assert simulate(played, policy()).requests == usual


def test_an_error_in_the_policys_own_function_is_raised():
    with pytest.raises(KeyError, match="test-1"):
        simulate(scenario(), policy([Limit(lambda caller: {}[caller.account], name="plan")]))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: simulate("stedy", policy()), "choose from steady-day"),
        (lambda: simulate("flood", "memory://"), "policy must be a Longrun"),
        (lambda: simulate("flood", policy(), seed="7"), "seed must be"),
        (lambda: simulate(scenario(to="POST /wrok"), policy()), "job routes are: 'POST /work'"),
        (lambda: simulate(scenario(to="HEAD /work"), policy()), "has no job route to call"),
        (lambda: scenario("often"), "rate 'often' is not understood"),
        (lambda: scenario(duration="1h"), "duration must be a number"),
        (lambda: scenario(accounts=0), "accounts must be a whole number"),
        (lambda: scenario(seconds=(5, 1)), "the high end of seconds must be 5 or more"),
        (lambda: scenario(statuses={99: 1}), "from 200 to 599"),
        (lambda: scenario(habits={"keyed": 50}), "keyed must be from 0 to 1"),
        (lambda: scenario(faults=Crash(1, 1, worker=2)), "from 0 to 1"),
        (lambda: scenario(faults=["crash"]), "faults must list Fault"),
        (lambda: scenario().scaled(float("nan")), "load must be a number"),
        (lambda: Scenario("empty", 60, []), "at least one Traffic"),
        (lambda: simulate(scenario(seconds=lambda _: -1), policy()), "what seconds draws"),
    ],
)
def test_a_mistake_is_named(attempt, message):
    with pytest.raises(ConfigError, match=message):
        attempt()
