"""The scenarios that come with longrun. They call every job route, so they suit any policy."""

import re

from longrun import ConfigError
from longrun.simulation.faults import ClockStep, Crash, Deploy, Outage, Pause
from longrun.simulation.scenario import Habits, Scenario, Traffic

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_MOSTLY_FINE: dict[int | str, float] = {200: 96, 400: 2, 500: 1, 503: 1}
_POLLING = Habits(wait=0)
_IMPATIENT = Habits(hang_up=2, retries=40, retry_every=0.5, poll_every=1)

_ALL = [
    Scenario(
        "steady-day",
        DAY,
        [
            Traffic("waiting", "2/hour", accounts=60, statuses=_MOSTLY_FINE, daily_swing=0.8),
            Traffic("polling", "2/hour", accounts=30, habits=_POLLING, daily_swing=0.8),
            Traffic("forgetful", "1/hour", accounts=10, daily_swing=0.8,
                    habits=Habits(wait=5, polls=False, come_back=(10 * MINUTE, 6 * HOUR))),
        ],
        about="100 accounts through an ordinary day, busiest at noon",
    ),
    Scenario(
        "retry-storm",
        20 * MINUTE,
        Traffic("impatient", "1/minute", accounts=40, seconds=(0.5, 30), habits=_IMPATIENT),
        faults=Outage(8 * MINUTE, MINUTE),
        about="clients hang up after 2 s and resend at once, through a minute's outage",
    ),
    Scenario(
        "flood",
        30 * MINUTE,
        [
            Traffic("quiet", "10/hour", accounts=40, seconds=(0.1, 30)),
            Traffic("flood", "15/second", seconds=(0.1, 30), habits=Habits(retries=0),
                    start=10 * MINUTE, end=20 * MINUTE),
        ],
        about="one account sends 15 calls a second among 40 quiet ones",
    ),
    Scenario(
        "eviction",
        40 * MINUTE,
        [
            Traffic("busy", "40/minute", credentials=20, seconds=(0.05, 0.5),
                    habits=Habits(come_back=(5 * MINUTE, 30 * MINUTE))),
            Traffic("quiet", "20/hour", accounts=5, seconds=(0.05, 0.5),
                    habits=Habits(come_back=(5 * MINUTE, 30 * MINUTE))),
        ],
        about="one account finishes far more answers than it may keep, and comes back for them",
    ),
    Scenario(
        "expiry",
        2 * DAY,
        [
            Traffic("punctual", "1/hour", accounts=10, habits=Habits(probes_expiry=True)),
            Traffic("late", "1/hour", accounts=20, habits=Habits(come_back=(HOUR / 2, 40 * HOUR))),
        ],
        about="48 hours of clients that come back as answers expire and keys are forgotten",
    ),
    Scenario(
        "crash-loop",
        HOUR,
        [
            Traffic("waiting", "20/hour", accounts=30, habits=Habits(retries=10)),
            Traffic("polling", "20/hour", accounts=10, habits=Habits(wait=0, poll_wait=30)),
        ],
        faults=Crash(10 * MINUTE, 10, every=MINUTE, worker=0),
        about="one of two workers is killed every minute",
    ),
    Scenario(
        "bad-day",
        4 * HOUR,
        [
            Traffic("patient", "10/hour", accounts=20, seconds=(0.1, 300), statuses=_MOSTLY_FINE,
                    habits=Habits(keyed=0.8, poll_wait=30, come_back=(MINUTE, 3 * HOUR))),
            Traffic("impatient", "4/hour", accounts=10, seconds=(0.1, 60), habits=_IMPATIENT),
        ],
        faults=[
            Crash(5 * MINUTE, 20, every=23 * MINUTE),
            Pause(9 * MINUTE, 45, every=17 * MINUTE),
            Outage(13 * MINUTE, 50, every=37 * MINUTE),
            Outage(20 * MINUTE, 90, every=41 * MINUTE, worker=1),
            ClockStep(50 * MINUTE, 10 * MINUTE, every=2 * HOUR),
            ClockStep(110 * MINUTE, -10 * MINUTE, every=2 * HOUR),
        ],
        workers=3,
        about="crashes, pauses, outages and clock steps, all at once",
    ),
    Scenario(
        "deploys",
        HOUR,
        Traffic("exporting", "6/hour", accounts=20, seconds=(5, 300), steps=20, unrepeatable=2,
                habits=Habits(retries=10, poll_wait=30, come_back=(MINUTE, 20 * MINUTE))),
        faults=[
            Deploy(3 * MINUTE, 5, every=5 * MINUTE),
            Crash(31 * MINUTE, 10, every=4 * MINUTE),
            Pause(33 * MINUTE, 45, every=7 * MINUTE),
        ],
        workers=3,
        about="jobs of 20 steps under rolling deploys, and later crashes and pauses too",
    ),
    Scenario(
        "million",
        2 * DAY,
        [
            Traffic("waiting", "4/hour", accounts=500, daily_swing=0.5,
                    statuses=_MOSTLY_FINE, habits=Habits(come_back=(MINUTE, 30 * HOUR))),
            Traffic("polling", "4/hour", accounts=500, daily_swing=0.5,
                    habits=Habits(wait=0, poll_every=3)),
        ],
        about="48 hours, 1,000 accounts and a million requests, of which 190,000 start jobs",
    ),
]  # fmt: skip

SCENARIOS = {scenario.name: scenario for scenario in _ALL}


def scenario_named(name: object) -> Scenario:
    found = isinstance(name, str) and SCENARIOS.get(re.sub(r"[\s_]+", "-", name.strip().lower()))
    if not found:
        raise ConfigError(f"there is no scenario {name!r}: choose from {', '.join(SCENARIOS)}")
    return found
