"""A store of each kind, and the faults that it can be put through."""

import contextlib
import time
from collections.abc import Callable
from functools import partial
from random import Random
from typing import NamedTuple

from tests.support.postgres_server import PostgresServer
from tests.support.postgres_setups import Standby, crash
from tests.support.processes import eventually
from tests.support.redis_failover import (
    ReplicatedCluster,
    SentinelGroup,
    end_lag,
    is_primary,
    make_lag,
)
from tests.support.redis_servers import RedisServer

CRASHES, FAILOVERS, DEPOSITIONS = "store crashes", "failovers", "failovers from a live primary"


class Store(NamedTuple):
    url: str
    faults: dict[str, Callable[[Random], None]]  # Each returns once the store is whole again.
    holds_answers: bool = False  # Whether even an outage lets no answer out before it is stored.


@contextlib.contextmanager
def sqlite(folder):
    yield Store(f"sqlite:///{folder}/longrun.db", {})


def _restart(server, random, end=RedisServer.kill, start=RedisServer.start):
    end(server)
    time.sleep(random.uniform(0, 1.2))  # Some outlast a lease, or start a failover.
    start(server)


@contextlib.contextmanager
def redis(folder):
    with RedisServer(folder) as server:
        yield Store(server.url, {CRASHES: partial(_restart, server)})


@contextlib.contextmanager
def _replicated(make_group, folder):
    def crash_primary(random, primary, _):
        _restart(primary, random)

    def fail_over(random, primary, replica):
        make_lag(replica)
        time.sleep(random.uniform(0.1, 0.5))
        primary.kill()
        end_lag(replica, lose_the_rest=True)
        eventually(lambda: is_primary(replica), 60)
        primary.start()  # It comes back as a primary, until it is told otherwise.

    def play(fault, random):
        fault(random, *group.roles(random.randrange(3)))
        group.roles()

    with make_group(folder) as group:
        faults = {
            CRASHES: crash_primary,
            FAILOVERS: fail_over,
            DEPOSITIONS: lambda _, *pair: group.depose(*pair),
        }
        yield Store(group.url, {name: partial(play, it) for name, it in faults.items()}, True)


@contextlib.contextmanager
def postgres(_):
    def crash_primary(random):
        _restart(pair[0], random, crash, PostgresServer.start)  # Even if it began as a standby.
        query = "SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'"
        eventually(lambda: pair[0].admin(query), 60)

    def fail_over(_):
        old, promoted = pair
        crash(old)
        promoted.admin("SELECT pg_promote()")
        pair[:] = promoted, stack.enter_context(Standby(promoted, port=old.port))

    with contextlib.ExitStack() as stack:
        pair = [stack.enter_context(PostgresServer())]
        pair[0].admin("ALTER SYSTEM SET wal_retrieve_retry_interval = '100ms'")
        pair[0].admin("ALTER SYSTEM SET wal_keep_size = '1GB'")
        pair.append(stack.enter_context(Standby(pair[0])))
        hosts = ",".join(f"127.0.0.1:{it.port}" for it in pair)
        faults = {CRASHES: crash_primary, FAILOVERS: fail_over}
        yield Store(f"postgresql://postgres@{hosts}/postgres", faults)


STORES = {
    "sqlite": sqlite,
    "postgres": postgres,
    "redis": redis,
    "sentinel": partial(_replicated, SentinelGroup),
    "cluster": partial(_replicated, ReplicatedCluster),
}
