"""What a benchmark is, and what it is given to work with."""

import asyncio
import itertools
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import redis

from benchmarks.harness.environment import ENVIRONMENT
from benchmarks.harness.processes import Child, find_program, free_port, running
from benchmarks.harness.results import Result

MEMORY, SQLITE, REDIS = STORES = ("memory", "SQLite", "Redis")

T = TypeVar("T")


class Bench:
    """Hands out empty stores, which last until the row ends."""

    def __init__(self, folder: Path, servers: ExitStack, quick: bool) -> None:
        self.quick = quick
        self._folder = folder
        self._servers = servers
        self._redis_url = ""
        self._numbers = itertools.count()

    def size(self, full: T, *, quick: T) -> T:
        return quick if self.quick else full

    def new_store(self, kind: str) -> str:
        """The URL of a store that nothing else uses."""
        if kind == MEMORY:
            return "memory://"
        if kind == SQLITE:
            return f"sqlite:///{self._folder}/{next(self._numbers)}.db"
        self._redis_url = self._redis_url or self._start_redis()
        return f"{self._redis_url}/{next(self._numbers)}"

    def _start_redis(self) -> str:
        port = free_port()
        command = [redis_program(), "--port", port, "--bind", "127.0.0.1", "--dir", self._folder]
        self._servers.enter_context(running([*command, "--save", ""], port=port))
        return f"redis://127.0.0.1:{port}"


@contextmanager
def open_bench(quick: bool) -> Iterator[Bench]:
    # Not in the system's temporary folder, which may be in memory, where fsync is free.
    with tempfile.TemporaryDirectory(dir=ENVIRONMENT) as folder, ExitStack() as servers:
        yield Bench(Path(folder), servers, quick)


def redis_program() -> str:
    return find_program("valkey-server", "redis-server")


def kind_of(store: str) -> str:
    return next(kind for kind in STORES if store.startswith(kind.lower()))


def sqlite_path(store: str) -> str:
    return store.removeprefix("sqlite:///")


def one_connection(store: str) -> redis.Redis:
    """redis-py's fastest way for a single caller: it skips the pool."""
    return redis.Redis.from_url(store, single_connection_client=True)


@dataclass(frozen=True)
class Row(ABC):
    work: str
    store: str
    # Runs in its place under --quick, where setting up the full size would take long.
    smaller: "Row | None" = field(default=None, kw_only=True)

    @property
    def name(self) -> str:
        return f"{self.work} ({self.store})"

    @abstractmethod
    def measure(self, bench: Bench) -> Sequence[Result]: ...

    @abstractmethod
    def loop(self, bench: Bench, seconds: float) -> str:
        """Do longrun's part of the work in this process, and say how it went."""


@dataclass(frozen=True)
class Experiment(Row):
    """A row that takes its own figures, in a fresh process, given the URL of an empty store."""

    run: Callable[[Bench, str], Sequence[Result] | Coroutine[Any, Any, Sequence[Result]]]

    def measure(self, bench: Bench) -> Sequence[Result]:
        store = bench.new_store(self.store)
        with Child(lambda _: self._run(bench, store)) as child:
            results: Sequence[Result] = child.receive(patience=1800)
            return results

    def loop(self, bench: Bench, seconds: float) -> str:
        results = self._run(bench, bench.new_store(self.store))
        return "\n".join("; ".join(line) for result in results for line in result.lines())

    def _run(self, bench: Bench, store: str) -> Sequence[Result]:
        results = self.run(bench, store)
        return asyncio.run(results) if isinstance(results, Coroutine) else results
