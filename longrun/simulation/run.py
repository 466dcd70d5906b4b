"""One run of a scenario, from its first call until all has expired."""

import itertools
import logging
from collections.abc import Callable
from contextvars import Context
from functools import partial
from random import Random

from longrun import ConfigError, Longrun
from longrun.simulation.catalog import scenario_named
from longrun.simulation.clients import Clients
from longrun.simulation.cluster import Cluster
from longrun.simulation.faults import ClockStep, Fault
from longrun.simulation.leftovers import check_nothing_is_left
from longrun.simulation.network import Unreachable
from longrun.simulation.report import Report
from longrun.simulation.scenario import Scenario
from longrun.stores import MemoryStore, Store, open_store
from longrun.stores.sqlite import SQLiteStore
from longrun.testing import World

_FIRST_MIDNIGHT = 1_704_067_200.0  # 2024-01-01
_SAMPLES = 240
_NO_BUDGET = 10**15


def simulate(
    scenario: Scenario | str,
    policy: Longrun,
    *,
    seed: int = 0,
    store: str | Store | None = None,
    on_progress: Callable[[float], object] | None = None,
) -> Report:
    """Play a scenario against a copy of `policy`, whose own store is never touched.

    Args:
        scenario: One of your own, or a name in `SCENARIOS`.
        seed: Decides all that is random.
        store: An empty store that nothing else uses. By default, memory without a budget.
        on_progress: Called with the share of the scenario that has been played, up to 1.

    Raises:
        InvariantBroken: At the first step that breaks one of longrun's promises.
    """
    if not isinstance(policy, Longrun):
        raise ConfigError(f"policy must be a Longrun(...), not a {type(policy).__name__}")
    if type(seed) is not int:
        raise ConfigError(f"seed must be a whole number, not {seed!r}")
    chosen = scenario if isinstance(scenario, Scenario) else scenario_named(scenario)
    real = MemoryStore(_NO_BUDGET) if store is None else _unused(open_store(store))
    cluster = Cluster(World(_FIRST_MIDNIGHT), policy, real, chosen.workers, seed)
    # A filter of its own, which another run's end does not remove.
    logger, quiet = logging.getLogger("longrun"), partial(_is_not_simulated, cluster)
    logger.addFilter(quiet)
    try:
        # In an empty context, so that a simulation run from inside a real job is no part of it.
        return Context().run(_Run(chosen, cluster, seed).play, on_progress)
    finally:
        cluster.close()
        logger.removeFilter(quiet)


def _unused(store: Store) -> Store:
    """Years pass in a simulation, and a sweep at that date would take real jobs with it."""
    if (isinstance(store, SQLiteStore) and store.path.exists() and store.path.stat().st_size) or (
        isinstance(store, MemoryStore) and store.tables
    ):
        raise ConfigError("the store has been used before: give a simulation a new one")
    return store


def _is_not_simulated(cluster: Cluster, record: logging.LogRecord) -> bool:
    if record.levelno <= logging.WARNING and vars(record).get("job_id") in cluster.ledger.jobs:
        return False
    return not any(isinstance(it, Unreachable) for it in record.args or ())


class _Run:
    def __init__(self, scenario: Scenario, cluster: Cluster, seed: int) -> None:
        self._scenario = scenario
        self._cluster = cluster
        self._world = cluster.world
        self._seed = seed
        numbers = itertools.count(1)
        self._clients = [
            Clients(traffic, cluster, scenario.duration, Random(f"{place} {seed}"), numbers)
            for place, traffic in enumerate(scenario.traffic)
        ]
        self._strikes = [(at, it) for it in scenario.faults for at in it.times(scenario.duration)]
        self._rewind = sum(
            max(0.0, -it.seconds) for _, it in self._strikes if isinstance(it, ClockStep)
        )

    def play(self, on_progress: Callable[[float], object] | None) -> Report:
        cluster, outside, duration = self._cluster, self._world.outside, self._scenario.duration
        for number in range(self._scenario.workers):
            cluster.start(number)
        for at, fault in self._strikes:
            outside.timers.call_at(at, partial(self._strike, fault))
        for clients in self._clients:
            outside.spawn(clients.arrive())

        for sample in range(1, _SAMPLES + 1):
            self._play_until(duration * sample / _SAMPLES)
            if on_progress is not None:
                on_progress(sample / _SAMPLES)
        while outside.tasks or any(it.process.tasks for it in cluster.serving):
            overtime = self._world.now - duration
            self._play_until(self._world.now + max(duration, overtime * 10) / _SAMPLES)
        check_nothing_is_left(cluster, sum(abs(it.seconds) for _, it in self._strikes))
        return self._report()

    def _strike(self, fault: Fault) -> None:
        self._world.outside.spawn(fault.strike(self._cluster))

    def _play_until(self, moment: float) -> None:
        cluster = self._cluster
        self._world.run(moment)
        cluster.check_open_requests()
        cluster.invariants.kept.catch_up()
        cluster.tally.sample(moment, cluster.invariants.kept.size)
        for job in cluster.ledger.drop_forgotten(self._rewind):
            cluster.invariants.keys.forget(job)

    def _report(self) -> Report:
        cluster, tally = self._cluster, self._cluster.tally
        return Report(
            scenario=self._scenario.name,
            seed=self._seed,
            seconds=self._scenario.duration,
            requests=sum(tally.answers.values()),
            answers={f"{it[0]} {it[1]}": count for it, count in sorted(tally.answers.items())},
            jobs_started=tally.started,
            jobs_resumed=tally.resumed,
            most_running=max(it.running for it in tally.timeline),
            most_kept_bytes=max(it.kept_bytes for it in tally.timeline),
            evicted=cluster.invariants.kept.evicted,
            traffic=[it.calls for it in self._clients],
            checks=dict(sorted(cluster.ledger.checks.items())),
            faults=sorted((at, type(it).__name__) for at, it in self._strikes),
            timeline=tally.timeline,
        )
