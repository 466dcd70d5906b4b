"""Ten minutes of steady load on a server for each store, all three at once."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psutil

from benchmarks.apps import served
from benchmarks.breadth.expiry import expiry_of
from benchmarks.harness.bench import (
    MEMORY,
    REDIS,
    SQLITE,
    Bench,
    Experiment,
    kind_of,
    one_connection,
    sqlite_path,
)
from benchmarks.harness.processes import Server, uvicorn
from benchmarks.harness.results import Growth, Result, Samples, Unit
from benchmarks.soak.traffic import keep_visiting

_SAMPLES = 100
# Counts are small, and swing with the requests in flight.
_MOST_GROWTH: dict[Unit, float] = {"bytes": 1.1, "count": 1.25}


def _gauges(server: Server, store: str) -> dict[tuple[str, Unit], Callable[[], float]]:
    process = psutil.Process(server.pid)
    gauges: dict[tuple[str, Unit], Callable[[], float]] = {
        ("resident memory", "bytes"): lambda: process.memory_info().rss,
        ("threads", "count"): process.num_threads,
        ("open files and sockets", "count"): process.num_fds,
        ("sockets", "count"): lambda: len(process.net_connections("tcp")),
    }
    if kind_of(store) == SQLITE:
        file = Path(sqlite_path(store))
        gauges["size of the store", "bytes"] = lambda: sum(
            part.stat().st_size for part in file.parent.glob(f"{file.name}*")
        )
    if kind_of(store) == REDIS:
        client: Any = one_connection(store)
        gauges["size of the store", "bytes"] = lambda: client.info("memory")["used_memory"]
        gauges["keys in the store", "count"] = client.dbsize
    return gauges


async def _soak_one(server: Server, store: str, seconds: float) -> list[Result]:
    gauges = _gauges(server, store)
    samples: dict[tuple[str, Unit], Samples] = defaultdict(list)
    async with asyncio.TaskGroup() as tasks:
        traffic = tasks.create_task(keep_visiting(server.url))
        started = time.monotonic()
        for number in range(1, _SAMPLES + 1):
            await asyncio.sleep(started + seconds * number / _SAMPLES - time.monotonic())
            for name, gauge in gauges.items():
                samples[name].append(gauge())
        traffic.cancel()
    quarter, spans = _SAMPLES // 4, f"2nd, 4th quarter of {seconds:g} s"
    return [
        Growth(
            name,
            kind_of(store),
            spans,
            unit,
            values[quarter : 2 * quarter],
            values[-quarter:],
            _MOST_GROWTH[unit],
        )
        for (name, unit), values in samples.items()
    ]


async def soak(bench: Bench, memory: str) -> list[Result]:
    seconds = bench.size(600, quick=20)
    with ExitStack() as stack:
        servers = {
            store: stack.enter_context(uvicorn(served.with_short_lifetimes, store))
            for store in (memory, bench.new_store(SQLITE), bench.new_store(REDIS))
        }
        runs = [_soak_one(server, store, seconds) for store, server in servers.items()]
        return [result for results in await asyncio.gather(*runs) for result in results]


ROWS = [
    Experiment("ten minutes of load, also on SQLite and Redis", MEMORY, soak),
    expiry_of(1_000_000, SQLITE),
]
