"""How long the scenario "million" takes: 48 hours of 1,000 accounts on the demo's policy."""

import time

from benchmarks.harness import MEMORY, Trial, experiment
from benchmarks.harness.results import Growth
from longrun.demo.policy import API_ROUTES, policy
from longrun.simulation import SCENARIOS, simulate


def _simulate(load: float) -> tuple[int, float]:
    started = time.perf_counter()
    report = simulate(SCENARIOS["million"].scaled(load), policy("memory://", routes=API_ROUTES))
    assert report.jobs_started and all(report.checks.values()), report.checks
    return report.requests, time.perf_counter() - started


async def two_days(trial: Trial) -> None:
    load = trial.size(1.0, quick=0.005)
    (few, short), (many, long) = _simulate(load / 10), _simulate(load)
    assert trial.quick or many >= 1_000_000, many
    work, sizes = "simulating 48 hours of 1,000 accounts", f"{few:,}, {many:,} requests"
    trial.report(f"{work}, {many:,} requests", "seconds", [long], under=60)
    # Refused callers retry, so requests are not exactly ten times as many: compare each one's time.
    each = [short / few], [long / many]
    trial.found.append(Growth(f"{work}, a request", MEMORY, sizes, "seconds", *each, 1.2))


ROWS = [experiment("simulation", MEMORY, two_days)]
