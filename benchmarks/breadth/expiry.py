"""The longest stall of the event loop while a great many records expire together."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial

from benchmarks.harness import MEMORY, SQLITE, Trial, experiment, share
from longrun import AsyncJobs, AsyncLimiter, Kind, Limit
from longrun.testing import VirtualClock

_TICK = 0.001


async def expiring_jobs(count: int, trial: Trial) -> None:
    count, clock, kind = trial.size(count, quick=1000), VirtualClock(), Kind("report")
    room = f"?max_bytes={4 << 30}" if trial.store.kind == MEMORY else ""

    async def nothing() -> None:
        pass

    async def run(number: int) -> None:
        job = await jobs.run(kind, nothing, account=number % 2000, key=f"{number:012}")
        assert job.result is None

    async def is_swept() -> bool:
        await jobs.list(account="bystander")  # Like any request, it must share the store.
        return not await jobs.accounts()

    async with AsyncJobs(trial.store.url + room, clock=clock) as jobs:
        await share(run, range(count), callers=500)
        await _while_swept(trial, f"{count:,} jobs", clock, is_swept)


async def expiring_buckets(trial: Trial) -> None:
    count, clock, limit = trial.size(1_000_000, quick=20_000), VirtualClock(), Limit("5/hour")

    async def is_swept() -> bool:
        await limiter.hit(limit, "bystander")
        return sys.getallocatedblocks() - blocks_before < count / 10

    async with AsyncLimiter(trial.store.url, clock=clock) as limiter:
        blocks_before = sys.getallocatedblocks()
        for number in range(count):
            await limiter.hit(limit, f"caller-{number}")
        await _while_swept(trial, f"{count:,} buckets", clock, is_swept)


async def _while_swept(
    trial: Trial, what: str, clock: VirtualClock, is_swept: Callable[[], Awaitable[bool]]
) -> None:
    async def let_time_pass() -> None:
        while not await is_swept():
            await asyncio.to_thread(clock.advance, 2 * 86400)
            await asyncio.sleep(0.05)

    assert not await is_swept(), "there is nothing to expire"
    sweep, stall = asyncio.create_task(let_time_pass()), 0.0
    started = last_tick = time.perf_counter()
    while not sweep.done():
        await asyncio.sleep(_TICK)
        now = time.perf_counter()
        stall, last_tick = max(stall, now - last_tick - _TICK), now
    await sweep
    trial.report(f"{what} expire: longest stall", "seconds", [stall], under=0.01)
    trial.report(f"{what} expire: time until all are gone", "seconds", [last_tick - started])


ROWS = [
    experiment("expiry of 1,000,000 jobs", MEMORY, partial(expiring_jobs, 1_000_000)),
    # Storing a million takes minutes, so the soak group has that row.
    experiment("expiry of 50,000 jobs", SQLITE, partial(expiring_jobs, 50_000)),
    experiment("expiry of a million buckets", MEMORY, expiring_buckets),
]
