"""The memory that a million buckets hold, and that a very large answer takes on its way."""

import re
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import throttled

from benchmarks.apps.desk import ADAPTERS, answer_of, open_desk
from benchmarks.harness import MEMORY, STORES, Trial, experiment
from benchmarks.peers.decisions import throttled_store
from longrun import Limit, Limiter, Route
from longrun.testing import VirtualClock


async def buckets(trial: Trial) -> None:
    """The sizes include each caller's address, which nothing but its bucket holds."""
    count, clock, limit = trial.size(1_000_000, quick=5000), VirtualClock(), Limit("5/day")

    def report(what: str, under: float | None) -> None:
        each = tracemalloc.get_traced_memory()[0] / count
        trial.report(f"{count:,} callers' buckets, {what}", "bytes", [each], under)

    limiter = Limiter(trial.store.url, clock=clock)
    _trace(count, lambda caller: limiter.hit(limit, caller).remaining)
    report("each", under=130)
    clock.advance(86400)
    give_up = time.monotonic() + trial.size(10, quick=0.1)
    while tracemalloc.get_traced_memory()[0] >= count and time.monotonic() < give_up:
        time.sleep(0.05)
        clock.advance(1)
    report("each once full again", under=1)

    quota, backend = throttled.per_day(5), throttled_store(trial.store)
    peer = throttled.Throttled(using="gcra", quota=quota, store=backend)
    _trace(count, lambda caller: peer.limit(caller).state.remaining)
    report("each in throttled-py", under=None)


def _trace(count: int, hit: Callable[[str], int]) -> None:
    tracemalloc.start()
    tracemalloc.clear_traces()
    for number in range(count):
        hit(f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}")
    assert hit("10.0.0.0") == 3, "the first caller should be remembered"


async def large_answer(adapter: str, trial: Trial) -> None:
    size = trial.size(200, quick=4) << 20
    desk = await open_desk(trial.store, adapter, routes=[Route("POST /exports")])
    await desk.poll(await desk.expect(200, "POST", "/exports", answer_of(100)))
    before = resident("VmRSS")
    first = await desk.expect(200, "POST", "/exports", answer_of(size))
    assert first.size == (await desk.poll(first)).size == size
    # The memory store keeps its one copy in this process.
    under = (32 << 20) + (size if trial.store.kind == MEMORY else 0)
    work = f"a {size >> 20} MiB answer stored and polled, {adapter}: more resident memory"
    trial.report(work, "bytes", [resident("VmHWM") - before], under)


def resident(field: str, pid: int | str = "self") -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


ROWS = [experiment("a million buckets", MEMORY, buckets)] + [
    experiment(f"a 200 MiB answer, {adapter}", store, partial(large_answer, adapter))
    for store in STORES
    for adapter in ADAPTERS
]
