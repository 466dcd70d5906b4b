"""Once all has expired, nothing is left."""

from longrun import Capacity
from longrun.simulation.cluster import Cluster
from longrun.stores import MemoryStore
from longrun.stores.sqlite import SQLiteStore

NAME = "nothing-left"
# Longer than the two lifetimes of any kind, and than any bucket takes to fill.
_AGES = 201 * 365 * 86400.0
_TIME_TO_SWEEP = 120.0


def check_nothing_is_left(cluster: Cluster, fault_seconds: float) -> None:
    """For when the last request has been answered. It moves the date on until all has expired."""
    world, ledger, store = cluster.world, cluster.ledger, cluster.store
    _wait_for_sweeps(cluster, ledger.lease)
    cluster.invariants.endings.check_all_were_told(fault_seconds)
    ledger.step_clock(_AGES)
    _wait_for_sweeps(cluster, 0.0)

    pools = {it.name for it in cluster.policy.limits if isinstance(it, Capacity)}
    left = {
        "accounts in the store": len(world.finish(store.session.jobs.accounts(world.blocking))),
        "pools with a slot held": sum(_has_a_slot_held(cluster, pool) for pool in pools),
        "watched jobs": len(store.watchers),
        "things that workers hold": sum(it.process.unfinished for it in cluster.serving),
    }
    if isinstance(store.real, MemoryStore):
        left["bytes in the store"] = store.real.budget.used
        left["buckets"] = sum(map(len, store.real.buckets.values()))
    ledger.checks[NAME] += 1
    if found := [f"{what}: {count}" for what, count in left.items() if count]:
        ledger.fail(NAME, f"all has expired, but there are still {'; '.join(found)}")
    world.run(world.now)


def _wait_for_sweeps(cluster: Cluster, seconds_first: float) -> None:
    world, store = cluster.world, cluster.store
    world.run(world.now + seconds_first + _TIME_TO_SWEEP)
    if not isinstance(store.real, MemoryStore | SQLiteStore):
        # Redis drops keys in real time. On any other clock, a job goes once it is looked at.
        for account in world.finish(store.session.jobs.accounts(world.blocking)):
            store.invariants.kept.listed(account)


def _has_a_slot_held(cluster: Cluster, pool: str) -> bool:
    world, session = cluster.world, cluster.store.session
    is_empty = world.finish(session.slots.hold(world.blocking, (pool, "audit"), 1))
    world.finish(session.slots.release(world.blocking, (pool, "audit")))
    return not is_empty
