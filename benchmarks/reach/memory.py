"""The memory that a million buckets hold, and that a very large answer takes on its way."""

import re
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import throttled

from benchmarks.apps.desk import ADAPTERS, Desk, answer_of
from benchmarks.harness.bench import MEMORY, STORES, Bench, Experiment, kind_of
from benchmarks.harness.checks import require
from benchmarks.harness.results import Figure, Result, Target
from benchmarks.peers.limiters import throttled_store
from benchmarks.workload import service
from longrun import Limit, Limiter, Route
from longrun.testing import VirtualClock

MIB = 1 << 20


def buckets(bench: Bench, store: str) -> list[Result]:
    """The sizes include each caller's address, which nothing but its bucket holds."""
    count = bench.size(1_000_000, quick=20_000)
    clock, limit = VirtualClock(), Limit("5/day")
    limiter = Limiter(store, clock=clock)
    ours = _bytes_each(count, lambda caller: limiter.hit(limit, caller).remaining)
    clock.advance(86400)
    give_up = time.monotonic() + 10
    while tracemalloc.get_traced_memory()[0] >= count and time.monotonic() < give_up:
        time.sleep(0.05)
        clock.advance(1)
    left = tracemalloc.get_traced_memory()[0] / count

    quota, backend = throttled.per_day(5), throttled_store(store)
    peer = throttled.Throttled(using="gcra", quota=quota, store=backend)
    theirs = _bytes_each(count, lambda caller: peer.limit(caller).state.remaining)
    work = f"{count:,} callers' buckets"
    return [
        Figure(f"{work}, each", MEMORY, "bytes", [ours], ("under", 130)),
        Figure(f"{work}, each in throttled-py", MEMORY, "bytes", [theirs]),
        Figure(f"{work}, each once full again", MEMORY, "bytes", [left], ("under", 1)),
    ]


def _bytes_each(count: int, hit: Callable[[str], int]) -> float:
    tracemalloc.start()
    tracemalloc.clear_traces()
    for number in range(count):
        hit(f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}")
    size = tracemalloc.get_traced_memory()[0]
    require(hit("10.0.0.0") == 3, "the first caller to be remembered")
    return size / count


async def large_answer(bench: Bench, store: str, adapter: str) -> list[Result]:
    size = bench.size(200, quick=20) * MIB
    desk = Desk(adapter, service(store, routes=[Route("POST /exports")]))
    await desk.poll(await desk.expect(200, "POST", "/exports", answer_of(100)))
    before = _resident("VmRSS")
    first = await desk.expect(200, "POST", "/exports", answer_of(size))
    polled = await desk.poll(first)
    grown = _resident("VmHWM") - before
    require(first.size == polled.size == size, "the whole answer twice", first.size, polled.size)
    # The memory store keeps its one copy in this process.
    target: Target = ("under", 32 * MIB + (size if kind_of(store) == MEMORY else 0))
    work = f"a {size // MIB} MiB answer stored and polled, {adapter}: more resident memory"
    return [Figure(work, kind_of(store), "bytes", [grown], target)]


def _resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


ROWS = [
    Experiment("a million buckets", MEMORY, buckets),
    *(
        Experiment(f"a 200 MiB answer, {adapter}", store, partial(large_answer, adapter=adapter))
        for store in STORES
        for adapter in ADAPTERS
    ),
]
