"""Real Redis servers that can fail over: under Sentinel, or as a cluster with replicas."""

import contextlib
import signal
from pathlib import Path

import redis

from tests.support.processes import Server, eventually, free_port, require_program
from tests.support.redis_servers import RedisServer, redis_cluster

QUICK_SYNC = ("--repl-diskless-sync-delay", 0, "--repl-ping-replica-period", 1)
# In milliseconds. On a busy host a sentinel would also "tilt", and do nothing for 30 s.
# A leader takes up to 1 s to see and announce its promotion. After four publish periods without
# that news another sentinel undoes the promotion, and what was written since is lost.
_HASTE = "INFO-PERIOD 200 PING-PERIOD 100 PUBLISH-PERIOD 600 ASK-PERIOD 100 TILT-TRIGGER 60000"


def make_lag(replica):
    """It stays listed, and applies nothing that it is sent."""
    replica.admin("CLIENT", "PAUSE", 600_000, "WRITE")


def end_lag(replica, *, lose_the_rest=False):
    if lose_the_rest:
        replica.admin("CLIENT", "KILL", "TYPE", "master")
    replica.admin("CLIENT", "UNPAUSE")


def is_primary(node):
    return node.replication().get("role") == "master"


def is_copied(primary, replica):
    """Whether the replica is listed and confirms writes, and would keep them through a crash."""
    listed, facts = primary.replication().get("slave0", {}), replica.replication()
    return (
        (listed.get("port"), listed.get("state")) == (replica.port, "online")
        and facts.get("master_link_status") == "up"
        and not replica.admin("INFO", "persistence")["aof_rewrite_in_progress"]
        and listed["offset"] > 0
    )


class Replicated(contextlib.ExitStack):
    """Servers in `pairs`, each a primary and its replica in either order, behind one `url`."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def roles(self, number=0):
        """The primary and the replica of a pair, once all are ready for a failover."""
        eventually(self._is_whole, 90, every=0.05)
        return sorted(self.pairs[number % len(self.pairs)], key=is_primary, reverse=True)

    def _is_whole(self):
        with contextlib.suppress(redis.RedisError):
            ordered = [sorted(pair, key=is_primary, reverse=True) for pair in self.pairs]
            return all(is_copied(*pair) for pair in ordered) and self._is_agreed(ordered)


class Sentinel(RedisServer):
    def __init__(self, folder, *lines):
        port = free_port()
        settings = Path(folder, f"sentinel-{port}.conf")
        settings.write_text("\n".join([f"port {port}", "bind 127.0.0.1", f"dir {folder}", *lines]))
        program = require_program("redis-sentinel", "valkey-sentinel")
        Server.__init__(self, [program, settings], port)


class SentinelGroup(Replicated):
    """Three sentinels that watch the service "shop"."""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            pair = [stack.enter_context(RedisServer(self._folder, *QUICK_SYNC)) for _ in range(2)]
            pair[1].admin("REPLICAOF", "127.0.0.1", pair[0].port)
            lines = [f"sentinel monitor shop 127.0.0.1 {pair[0].port} 2"]
            lines += ["sentinel down-after-milliseconds shop 700"]
            lines += ["sentinel failover-timeout shop 2000"]
            self.pairs = [pair]
            self.sentinels = [stack.enter_context(Sentinel(self._folder, *lines)) for _ in range(3)]
            for sentinel in self.sentinels:
                sentinel.admin("SENTINEL", "DEBUG", *_HASTE.split())
            hosts = ",".join(f"127.0.0.1:{it.port}" for it in self.sentinels)
            self.url = f"redis+sentinel://{hosts}/shop"
            self.roles()
            self.push(stack.pop_all())
        return self

    def depose(self, primary, replica):
        """Promote the replica of a primary that goes on answering."""

        def has_begun():
            with contextlib.suppress(redis.ResponseError):
                return self.sentinels[-1].admin("SENTINEL", "FAILOVER", "shop")

        eventually(has_begun)
        eventually(lambda: is_primary(replica))

    def _is_agreed(self, ordered):
        [(primary, _)] = ordered
        for sentinel in self.sentinels:
            service = _fields(sentinel.admin("SENTINEL", "MASTER", "shop"))
            replicas = map(_fields, sentinel.admin("SENTINEL", "REPLICAS", "shop"))
            seen = [service[name] for name in ("port", "flags", "num-other-sentinels")]
            seen += [(it["flags"], it["master-link-status"]) for it in replicas]
            if seen != [str(primary.port), "master", "2", ("slave", "ok")]:
                return False
        return True


class ReplicatedCluster(Replicated):
    def __enter__(self):
        options = ["--cluster-node-timeout", 700, "--cluster-replica-validity-factor", 0]
        options += ["--cluster-allow-replica-migration", "no", *QUICK_SYNC]
        with contextlib.ExitStack() as stack:
            nodes = stack.enter_context(redis_cluster(self._folder, *options, spares=3))
            self.pairs = list(zip(nodes[:3], nodes[3:], strict=True))
            for primary, replica in self.pairs:
                replica.admin("CLUSTER", "REPLICATE", primary.admin("CLUSTER", "MYID"))
            self.url = f"redis+cluster://127.0.0.1:{nodes[0].port}"
            self.roles()
            self.push(stack.pop_all())
        return self

    def depose(self, primary, replica):
        """Promote the replica of a primary that then goes on, with commands to catch up on."""
        primary.signal(signal.SIGSTOP)
        eventually(lambda: is_primary(replica), 60)
        primary.signal(signal.SIGCONT)

    def _is_agreed(self, ordered):
        wanted = {(primary.port, replica.port) for primary, replica in ordered}
        return all(
            b"state:ok" in node.admin("CLUSTER", "INFO")
            and b"fail" not in node.admin("CLUSTER", "NODES")
            and {tuple(it[1] for it in row[2:]) for row in node.admin("CLUSTER", "SLOTS")} == wanted
            for pair in ordered
            for node in pair
        )


def _fields(reply):
    return {name.decode(): it.decode() for name, it in zip(reply[::2], reply[1::2], strict=True)}
