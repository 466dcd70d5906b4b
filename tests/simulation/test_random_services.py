"""Policies, habits and faults that nobody chose. Tight settings make the rules collide."""

from random import Random

import pytest

from longrun import Capacity, Kind, Limit, Longrun, Route, bearer_token
from longrun.simulation import (
    ClockStep,
    Crash,
    Deploy,
    Habits,
    Outage,
    Pause,
    Scenario,
    Traffic,
    simulate,
)

DURATION = 600


def random_policy(random):
    pick = random.choice
    kinds = [
        Kind(
            name,
            max_running=pick([1, 3, 50]),
            keep=pick([5, 60, 3600]),
            remember=pick([0, 30, 3600]),
            timeout=pick([None, None, 15]),
            cancellable=pick([False, True]),
            resumable=pick([False, True]),
            on_end=pick([None, pytest.fail]),  # A simulation never calls the policy's own.
        )
        for name in "ab"
    ]
    limits = [
        Limit("40/minute", per=pick(["credential", "account", "ip"]), refill="window"),
        Limit("10/minute", on="POST /a", burst=pick([None, 2]), cost=pick([1, 2])),
        Capacity(pick([1, 4]), on=["POST /b", "GET /plain"]),
    ]
    return Longrun(
        "memory://",
        identify=bearer_token({}),
        routes=[Route(f"POST /{kind.name}", kind) for kind in kinds],
        limits=[Limit("999/second"), *random.sample(limits, pick([0, 1, 2, 3]))],
        wait=pick([None, 0, 10]),
        grace=pick([0, 0.25]),
        lease=pick([4, 30]),
        drain=pick([0, 2, 25]),
        max_jobs=pick([3, 1000]),
        max_finished=pick([2, 10, 500]),
        max_kept_bytes=pick([60_000, 1 << 30]),
        evict=pick(["lru", "oldest"]),
    )


def random_scenario(random):
    pick = random.choice
    traffic = [
        Traffic(
            name,
            pick(["2/minute", "6/minute"]),
            accounts=pick([1, 2]),
            credentials=pick([1, 2]),
            to=["POST /a", "POST /b", "GET /plain"],
            seconds=pick([0, (0.01, 5), (1, 100)]),
            **pick(
                [{}, {"steps": 5}, {"steps": 1, "unrepeatable": 1}, {"steps": 9, "unrepeatable": 3}]
            ),
            statuses={200: 8, 202: 1, 404: 1, 409: 1, 410: 1, 429: 1, 500: 1},
            habits=Habits(
                keyed=pick([0, 0.5, 1]),
                wait=pick([None, 0, 3]),
                hang_up=pick([None, 0.1, 5]),
                retry_every=pick([None, 0.1]),
                poll_wait=pick([0, 20]),
                come_back=pick([None, (1, 200)]),
                probes_expiry=pick([False, True]),
            ),
        )
        for name in ("one", "two")
    ]
    faults = [
        fault(random.uniform(0, 300), pick([1, 20, 70]), every=random.uniform(80, 300), worker=it)
        for fault in (Crash, Deploy, Pause, Outage)
        for it in random.sample([None, 0], pick([0, 1, 2]))
    ]
    faults += [
        ClockStep(random.uniform(0, DURATION), random.uniform(-100, 100))
        for _ in range(pick([0, 0, 3]))
    ]
    return Scenario("random", DURATION, traffic, faults=faults, workers=pick([1, 2, 3]))


def play(seed, store=None):
    random = Random(seed)
    report = simulate(random_scenario(random), random_policy(random), seed=seed, store=store)
    for calls in report.traffic:
        assert calls.succeeded + calls.failed + calls.refused + calls.abandoned == calls.made > 0


@pytest.mark.parametrize("seed", [*range(40), 850, 1707])
def test_no_promise_is_broken(seed):
    play(seed)


@pytest.mark.parametrize("seed", [*range(4), 28, 56])
def test_no_promise_is_broken_on_a_shared_store(shared_store_url, seed):
    play(seed, shared_store_url)
