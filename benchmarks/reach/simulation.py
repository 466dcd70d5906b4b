"""How long the scenario "million" takes: 48 hours of 1,000 accounts on the demo's policy."""

import time

from benchmarks.harness.bench import MEMORY, Bench, Experiment
from benchmarks.harness.checks import require
from benchmarks.harness.results import Figure, Growth, Result
from longrun.demo.policy import policy
from longrun.simulation import SCENARIOS, simulate


def _simulate(store: str, load: float) -> tuple[int, float]:
    started = time.perf_counter()
    report = simulate(SCENARIOS["million"].scaled(load), policy(store))
    require(report.jobs_started and all(report.checks.values()), "checked jobs", report.checks)
    return report.requests, time.perf_counter() - started


def two_days(bench: Bench, store: str) -> list[Result]:
    load = bench.size(1.0, quick=0.02)
    (few, short), (many, long) = _simulate(store, load / 10), _simulate(store, load)
    require(bench.quick or many >= 1_000_000, "a million requests", many)
    work, sizes = "simulating 48 hours of 1,000 accounts", f"{few:,}, {many:,} requests"
    # Refused callers retry, so requests are not exactly ten times as many: compare each one's time.
    return [
        Figure(f"{work}, {many:,} requests", MEMORY, "seconds", [long], ("under", 60)),
        Growth(f"{work}, a request", MEMORY, sizes, "seconds", [short / few], [long / many], 1.2),
    ]


ROWS = [Experiment("simulation", MEMORY, two_days)]
