"""Ten minutes of steady load on a server for each store, all three at once."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import redis

from benchmarks.apps.served import served
from benchmarks.breadth.expiry import expiring_jobs
from benchmarks.harness import MEMORY, REDIS, SQLITE, STORES, Store, Trial, experiment
from benchmarks.harness.processes import Server
from benchmarks.harness.results import Growth, Unit
from benchmarks.harness.stores import empty_stores
from benchmarks.soak.traffic import visit_until

# Counts are small, and swing with the requests in flight.
_MOST_GROWTH: dict[Unit, float] = {"bytes": 1.1, "count": 1.25}


def _gauges(process: psutil.Process, store: Store) -> Iterator[tuple[str, Unit, float]]:
    yield "resident memory", "bytes", process.memory_info().rss
    yield "threads", "count", process.num_threads()
    yield "open files and sockets", "count", process.num_fds()
    yield "sockets", "count", len(process.net_connections("tcp"))
    if store.kind == SQLITE:
        files = Path(store.path).parent.iterdir()
        yield "size of the store", "bytes", sum(file.stat().st_size for file in files)
    if store.kind == REDIS:
        client: Any = redis.Redis.from_url(store.plain_url)
        with client:
            yield "size of the store", "bytes", client.info("memory")["used_memory"]
            yield "keys in the store", "count", client.dbsize()


async def _soak_one(trial: Trial, store: Store, server: Server) -> None:
    seconds, quarter = trial.size((600, 25), quick=(2, 1))
    started, readings = time.monotonic(), []
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(visit_until(server.url, started + seconds))
        for number in range(1, 4 * quarter + 1):
            await asyncio.sleep(started + seconds * number / (4 * quarter) - time.monotonic())
            readings.append(list(_gauges(psutil.Process(server.pids[0]), store)))
    spans = f"2nd, 4th quarter of {seconds} s"
    for gauge in zip(*readings, strict=True):
        (name, unit, _), values = gauge[0], [value for _, _, value in gauge]
        second, last, most = values[quarter : 2 * quarter], values[-quarter:], _MOST_GROWTH[unit]
        trial.found.append(Growth(name, store.kind, spans, unit, second, last, most))


async def soak(trial: Trial) -> None:
    with ExitStack() as stack:
        stores = [next(stack.enter_context(empty_stores(kind))) for kind in STORES]
        servers = {store: stack.enter_context(served(store, soak=True)) for store in stores}
        await asyncio.gather(*(_soak_one(trial, *pair) for pair in servers.items()))


ROWS = [
    experiment("ten minutes of load, also on SQLite and Redis", MEMORY, soak),
    experiment("expiry of 1,000,000 jobs", SQLITE, partial(expiring_jobs, 1_000_000)),
]
