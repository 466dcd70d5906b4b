"""Once all has expired, nothing is left."""

from typing import TYPE_CHECKING

from longrun import Capacity
from longrun.stores import MemoryStore

if TYPE_CHECKING:
    from longrun.simulation.cluster import Cluster

NAME = "nothing-left"


def check_slots_are_free(cluster: "Cluster") -> None:
    world, session = cluster.world, cluster.store.session
    for pool in (it for it in cluster.policy.limits if isinstance(it, Capacity)):
        cluster.ledger.checks[NAME] += 1
        # With a pool of one, a slot is granted only if nobody holds any.
        if not world.finish(session.hold_slot(world.blocking, pool.name, "audit", 1)):
            cluster.ledger.fail(NAME, f"a slot of '{pool.name}' is still held")
        world.finish(session.release_slot(world.blocking, pool.name, "audit"))


def check_nothing_is_left(cluster: "Cluster") -> None:
    world, store = cluster.world, cluster.store
    left = {
        "accounts in the store": len(world.finish(store.session.accounts(world.blocking))),
        "watched jobs": len(store.watchers),
        "things that workers hold": sum(it.process.unfinished for it in cluster.serving),
    }
    if isinstance(store.real, MemoryStore):
        left["bytes in the store"] = store.real.budget.used
        left["buckets"] = sum(map(len, store.real.buckets.values()))
    cluster.ledger.checks[NAME] += len(left)
    if found := [f"{what}: {count}" for what, count in left.items() if count]:
        cluster.ledger.fail(NAME, f"all has expired, but there are still {'; '.join(found)}")
