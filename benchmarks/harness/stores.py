"""Empty stores, which last as long as a row."""

import itertools
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.postgres import empty_databases
from benchmarks.harness.processes import find_program

MEMORY, SQLITE, REDIS = STORES = ("memory", "SQLite", "Redis")
POSTGRES = "PostgreSQL"  # In the rows beside peers.

# Ends longrun's Redis URLs, and not the peers'. The server has no persistence.
REDIS_OPTIONS = "?allow_data_loss=true"

# Not the system's temporary folder, which may be in memory, where fsync is free.
SCRATCH = Path(__file__).resolve().parents[2] / "build"


class Store(NamedTuple):
    kind: str
    plain_url: str

    @property
    def url(self) -> str:
        """As longrun takes it."""
        return self.plain_url + (REDIS_OPTIONS if self.kind == REDIS else "")

    @property
    def path(self) -> str:
        return self.plain_url.removeprefix("sqlite:///")


@contextmanager
def empty_stores(kind: str) -> Iterator[Iterator[Store]]:
    SCRATCH.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder, ExitStack() as stack:
        url = f"sqlite:///{folder}/{{}}.db" if kind == SQLITE else "memory://"
        if kind == REDIS:
            url = f"redis://127.0.0.1:{_start_redis(folder, stack)}/{{}}"
        urls = (url.replace("{}", str(number)) for number in itertools.count())
        yield (Store(kind, it) for it in (empty_databases(stack) if kind == POSTGRES else urls))


def _start_redis(folder: str, stack: ExitStack) -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    command = [find_program("valkey-server", "redis-server"), "--bind", "127.0.0.1", "--save", ""]
    command += ["--port", str(port), "--dir", folder]
    server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    stack.callback(server.kill)
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return port
        time.sleep(0.005)
    raise RuntimeError(f"{command} ended with status {server.returncode}")
