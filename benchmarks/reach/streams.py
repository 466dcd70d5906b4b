"""How soon an event arrives, and what a long stream with a stalled reader costs."""

import asyncio
import statistics
import time
from functools import partial

from benchmarks.apps import streaming
from benchmarks.apps.streaming import go, reader_of
from benchmarks.harness import FLAT, MEMORY, STORES, Trial, experiment, serving
from benchmarks.harness.processes import Server
from benchmarks.reach.memory import resident

_MANY_BYTES = 1000


async def _delay(trial: Trial, name: str, first: int, second: int | None = None) -> float:
    """The 99th percentile, at 200 events a second."""
    asked = {"count": trial.size(1000, quick=5), "pause": 0.005}
    reader = await reader_of(first, name, **asked)
    if second is not None:
        reader.close()
        reader = await reader_of(second, name, **asked)
    await go(first)
    delays = await reader.delays()
    assert len(delays) == asked["count"]
    return statistics.quantiles(delays, n=100, method="inclusive")[98]


async def _delays(trial: Trial, bare: Server, one: Server, other: Server) -> None:
    own, others = [], []
    for turn in range(trial.size(3, quick=1)):
        without = await _delay(trial, f"bare-{turn}", bare.port)
        own.append(await _delay(trial, f"own-{turn}", one.port) - without)
        others.append(await _delay(trial, f"other-{turn}", one.port, other.port) - without)
    trial.report("an event's added delay on its own worker, p99", "seconds", own, under=0.001)
    trial.report("an event's added delay on another worker, p99", "seconds", others, under=0.05)


async def _long_stream(trial: Trial, one: Server, other: Server) -> None:
    async def seconds_an_event(name: str, size: int) -> float:
        asked = {"count": size // _MANY_BYTES, "size": _MANY_BYTES}
        *stalled, reader = [await reader_of(it.port, name, **asked) for it in (one, other, other)]
        started = time.perf_counter()
        await go(one.port)
        assert await reader.count() == asked["count"]
        took = time.perf_counter() - started
        assert await asyncio.gather(*(it.count() for it in stalled)) == [asked["count"]] * 2
        return took / asked["count"]

    size, pids = trial.size(100, quick=2) << 20, [*one.pids, *other.pids]
    before = [resident("VmRSS", pid) for pid in pids]
    long = await seconds_an_event("long", size)
    more = [resident("VmHWM", pid) - it for pid, it in zip(pids, before, strict=True)]
    short = await seconds_an_event("short", size // 10)
    work = f"a {size >> 20} MiB stream with stalled readers"
    for where, added in zip(("its own worker", "another"), more, strict=True):
        trial.report(f"{work}: more resident memory on {where}", "bytes", [added], 32 << 20)
    trial.report(f"{work}: an event's cost against a tenth of it", "times", [long / short], FLAT)


async def streams(trial: Trial) -> None:
    app = partial(streaming.with_longrun, trial.store)
    with serving(streaming.bare) as bare, serving(app) as one, serving(app) as other:
        await _delays(trial, bare, one, other)
        await _long_stream(trial, one, other)


ROWS = [
    experiment("a stream's delay and memory", store, streams) for store in STORES if store != MEMORY
]
