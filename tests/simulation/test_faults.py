"""Each fault does to the service what its name says."""

import logging

import pytest

from longrun import Capacity, Limit
from longrun.simulation import ClockStep, Crash, Outage, Pause, simulate
from tests.simulation.support import policy, scenario


def statuses_between(report, start, end):
    return {status for it in report.timeline if start < it.at <= end for status in it.answers}


def test_while_the_only_worker_is_down_connections_fail():
    played = scenario("1/second", workers=1, faults=Crash(100, 50), habits={"retries": 20})
    report = simulate(played, policy())
    assert statuses_between(report, 100, 147.5) == {0}
    assert report.count("job_interrupted") == report.traffic[0].failed > 0


def test_requests_wait_for_a_paused_worker():
    report = simulate(scenario("1/second", seconds=1, workers=1, faults=Pause(100, 50)), policy())
    assert statuses_between(report, 100, 147.5) == set()
    assert report.count(200) == report.requests
    assert report.traffic[0].slowest == pytest.approx(50, abs=2)


def test_the_true_answer_replaces_interrupted_after_a_long_pause():
    habits = {"wait": 0, "hang_up": 1, "come_back": 300}
    played = scenario("1/s", seconds=20, end=100, habits=habits, faults=Pause(100, 100, worker=0))
    report = simulate(played, policy())
    assert statuses_between(report, 100, 200) >= {500}
    assert statuses_between(report, 250, 600) == {200}


def test_an_outage_refuses_new_jobs_without_filling_the_log(caplog):
    played = scenario("1/second", seconds=0, faults=Outage(100, 50))
    report = simulate(played, policy([Limit("999/minute"), Capacity(3, on="/*")]))
    assert statuses_between(report, 100, 147.5) == {503}
    assert statuses_between(report, 150, 600) == {200}
    assert not caplog.records and not logging.getLogger("longrun").filters


def test_an_outage_of_one_worker_leaves_the_other_serving():
    report = simulate(scenario("1/second", seconds=0, faults=Outage(100, 50, worker=1)), policy())
    assert statuses_between(report, 100, 147.5) == {200, 503}


@pytest.mark.parametrize(("step", "expired"), [(3600, True), (-3600, False)])
def test_a_clock_step_moves_expiry(step, expired):
    played = scenario(end=100, habits={"come_back": 300}, faults=ClockStep(200, step))
    report = simulate(played, policy(kind={"keep": 1000 if expired else 250}))
    assert statuses_between(report, 250, 600) == ({410} if expired else {200})


def test_a_fault_repeats_until_the_end():
    played = scenario(faults=[Pause(100, 1, every=200), Crash(600, 1), Outage(0, 1)])
    assert simulate(played, policy()).faults == [
        (0, "Outage"), (100, "Pause"), (300, "Pause"), (500, "Pause")
    ]  # fmt: skip
