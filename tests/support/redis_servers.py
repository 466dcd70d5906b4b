"""A real Redis or Valkey: one server, or a cluster of three."""

import contextlib
from itertools import combinations

import redis

from tests.support.processes import Server, eventually, free_port, require_program

SLOTS = 16384


class RedisServer(Server):
    """Keeps its files in `folder`. `options` go to the server as they are."""

    def __init__(self, folder, *options):
        port = free_port()
        program = require_program("redis-server", "valkey-server")
        own = ["--port", port, "--bind", "127.0.0.1", "--dir", folder, "--save", ""]
        # longrun refuses a server with no append-only file. A cluster's nodes share their folder.
        own += ["--appendonly", "yes", "--appendfsync", "no", "--appenddirname", f"log-{port}"]
        own += ["--dbfilename", f"dump-{port}.rdb"]
        super().__init__([program, *own, *options], port)
        self.url = f"redis://127.0.0.1:{port}"

    def admin(self, *command):
        with redis.Redis("127.0.0.1", self.port, protocol=2, decode_responses=False) as client:
            return client.execute_command(*command)

    def replication(self):
        return self.admin("INFO", "replication")


@contextlib.contextmanager
def redis_cluster(folder, *more, size=3, spares=0):
    """Yields the nodes, once they agree on who has which slot. The spares, last, have none."""
    with contextlib.ExitStack() as stack:
        nodes, bus_ports = [], [free_port() for _ in range(size + spares)]
        for number, bus_port in enumerate(bus_ports):
            options = ["--cluster-enabled", "yes", "--cluster-port", bus_port]
            options += ["--cluster-config-file", f"node-{number}.conf"]
            node = stack.enter_context(RedisServer(folder, *options, *more))
            first, last = SLOTS * number // size, SLOTS * (number + 1) // size - 1
            if number < size:
                node.admin("CLUSTER", "ADDSLOTSRANGE", first, last)
            node.admin("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            nodes.append(node)
        for (node, _), (other, bus_port) in combinations(zip(nodes, bus_ports, strict=True), 2):
            node.admin("CLUSTER", "MEET", "127.0.0.1", other.port, bus_port)
        eventually(lambda: all(b"state:ok" in it.admin("CLUSTER", "INFO") for it in nodes), 30)
        yield nodes
