"""The longest stall of the event loop while a great many records expire together."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial

from benchmarks.harness.bench import MEMORY, SQLITE, Bench, Experiment, kind_of
from benchmarks.harness.checks import require
from benchmarks.harness.results import Figure, Result
from benchmarks.harness.timing import share
from longrun import AsyncJobs, AsyncLimiter, Kind, Limit
from longrun.testing import VirtualClock

_TICK = 0.001
_ACCOUNTS = 2000
_KIND = Kind("report")


async def _nothing() -> None:
    pass


async def expiring_jobs(bench: Bench, store: str, count: int) -> list[Result]:
    count, clock, kind = bench.size(count, quick=5000), VirtualClock(), kind_of(store)
    roomy = f"{store}?max_bytes={4 << 30}" if kind == MEMORY else store
    async with AsyncJobs(roomy, clock=clock) as jobs:

        async def run(number: int) -> None:
            job = await jobs.run(_KIND, _nothing, account=number % _ACCOUNTS, key=f"{number:012}")
            require(job.result is None, "a completed job")

        async def is_swept() -> bool:
            await jobs.list(account="bystander")  # Like any request, it must share the store.
            return not await jobs.accounts()

        await share(run, range(count), callers=500)
        return await _while_swept(f"{count:,} jobs", kind, clock, is_swept)


async def expiring_buckets(bench: Bench, store: str) -> list[Result]:
    count, clock, limit = bench.size(1_000_000, quick=20_000), VirtualClock(), Limit("5/hour")
    async with AsyncLimiter(store, clock=clock) as limiter:
        blocks_before = sys.getallocatedblocks()
        for number in range(count):
            await limiter.hit(limit, f"caller-{number}")

        async def is_swept() -> bool:
            await limiter.hit(limit, "bystander")
            return sys.getallocatedblocks() - blocks_before < count / 10

        return await _while_swept(f"{count:,} buckets", MEMORY, clock, is_swept)


async def _while_swept(
    what: str, store: str, clock: VirtualClock, is_swept: Callable[[], Awaitable[bool]]
) -> list[Result]:
    async def let_time_pass() -> None:
        async with asyncio.timeout(600):
            while not await is_swept():
                await asyncio.to_thread(clock.advance, 2 * 86400)
                await asyncio.sleep(0.05)

    require(not await is_swept(), "records to expire")
    sweep, stall = asyncio.create_task(let_time_pass()), 0.0
    started = last_tick = time.perf_counter()
    while not sweep.done():
        await asyncio.sleep(_TICK)
        now = time.perf_counter()
        stall, last_tick = max(stall, now - last_tick - _TICK), now
    await sweep
    return [
        Figure(f"{what} expire: longest stall", store, "seconds", [stall], ("under", 0.01)),
        Figure(f"{what} expire: time until all are gone", store, "seconds", [last_tick - started]),
    ]


def expiry_of(count: int, store: str) -> Experiment:
    return Experiment(f"expiry of {count:,} jobs", store, partial(expiring_jobs, count=count))


ROWS = [
    expiry_of(1_000_000, MEMORY),
    expiry_of(50_000, SQLITE),  # Storing a million takes minutes, so the soak group has that row.
    Experiment("expiry of a million buckets", MEMORY, expiring_buckets),
]
