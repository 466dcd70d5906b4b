"""The shipped scenarios on the demo's policy. `simulate` raises if an invariant breaks."""

import pytest

from longrun.demo.policy import API_ROUTES, policy
from longrun.simulation import SCENARIOS, simulate


def play(name, load=1, seed=0):
    return simulate(SCENARIOS[name].scaled(load), policy("memory://", routes=API_ROUTES), seed=seed)


def test_on_a_steady_day_no_call_is_turned_away_and_noon_is_busiest():
    report = play("steady-day")
    waiting, polling, forgetful = report.traffic
    assert report.count(429) == 0
    assert polling.succeeded == polling.made > 1000
    assert waiting.succeeded > 0.9 * waiting.made
    assert forgetful.abandoned > 0
    by_hour = [0] * 25
    for sample in report.timeline:
        by_hour[int(sample.at // 3600)] += sample.answers.get(200, 0)
    assert by_hour[12] > 3 * by_hour[0]


def test_a_retry_storm_starts_no_call_twice():
    report = play("retry-storm")
    (calls,) = report.traffic
    assert report.requests > 10 * calls.made
    assert calls.succeeded <= report.jobs_started <= calls.made
    assert report.count("hung_up") and report.count("replayed") and report.count(503)


def test_a_flooding_account_does_not_shut_out_quiet_ones():
    quiet, flood = play("flood").traffic
    assert quiet.succeeded == quiet.made > 100
    assert flood.refused > 0.9 * flood.made


def test_an_account_is_left_with_500_answers():
    report = play("eviction")
    busy, _ = report.traffic
    assert report.evicted == busy.succeeded - 500
    assert report.count("job_result_expired") > 100


def test_in_48_hours_answers_expire_and_forgotten_keys_run_again():
    report = play("expiry")
    assert report.count("job_result_expired") > 1000
    assert report.count("job_not_found") > 100
    assert report.jobs_started > sum(it.made for it in report.traffic)
    assert report.evicted == 0


def test_in_a_crash_loop_every_call_ends_and_none_runs_twice():
    report = play("crash-loop")
    made = sum(it.made for it in report.traffic)
    assert report.count("connection_lost") > 10
    assert report.count("job_interrupted") == sum(it.failed for it in report.traffic) > 10
    assert sum(it.succeeded + it.failed for it in report.traffic) == made == report.jobs_started


def test_exports_outlive_their_workers():
    report = play("deploys")
    assert report.jobs_resumed > 3
    assert {"one-start-per-step", "stored-steps", "every-job-ends"} <= set(report.checks)


@pytest.mark.parametrize("seed", range(4))
def test_every_fault_at_once_breaks_no_promise(seed):
    report = play("bad-day", seed=seed)
    assert {name for _, name in report.faults} == {"Crash", "Pause", "Outage", "ClockStep"}
    assert report.count("store_unavailable") and report.count("job_interrupted")
    assert len(report.checks) >= 8


def test_a_fiftieth_of_the_million():
    report = play("million", load=0.02)
    assert sum(len(it.accounts) for it in SCENARIOS["million"].traffic) == 1000
    assert report.seconds == 48 * 3600
    assert 15_000 < report.requests < 25_000
