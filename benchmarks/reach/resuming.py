"""What resuming costs: a long job's return, other kinds, and a worker with nothing to do."""

import asyncio
import time
from functools import partial

from benchmarks.harness import POSTGRES, REDIS, SQLITE, Trial, experiment, overhead
from longrun import AsyncJobs, Kind, astep, current_job
from longrun.testing import crash_at

RESUMABLE = Kind("resumable", resumable=True)


async def echo(number: int) -> int:
    return number


async def stored_steps(trial: Trial) -> None:
    """From the crash until the next attempt has passed its last stored step."""
    steps, runs, reached = trial.size(10_000, quick=50), [], []

    async def page(number: int) -> int:
        runs.append(number)
        return number

    async def export() -> int:
        pages = [await astep(f"page {it}", page, it, repeatable=True) for it in range(steps)]
        reached.append(time.perf_counter())
        await astep("last", echo, 0, repeatable=True)
        assert (job := current_job()) and job.attempt == 2
        return sum(pages)

    async with AsyncJobs(trial.store.url, resume={RESUMABLE: export}) as jobs:
        for _ in range(rounds := trial.size(5, quick=1)):
            with crash_at(jobs, "last"):
                assert (await jobs.run(RESUMABLE, export)).result == sum(range(steps))
    assert len(runs) == rounds * steps
    seconds = [after - before for before, after in zip(reached[::2], reached[1::2], strict=True)]
    trial.report("resuming 10,000 stored steps", "seconds", seconds, under=1)


async def plain_jobs(trial: Trial, may_resume: bool = True) -> None:
    kind = Kind("plain")

    async def run(number: int) -> None:
        assert (await jobs.run(kind, echo, number)).result == number

    async with AsyncJobs(trial.store.url, resume={RESUMABLE: echo} if may_resume else {}) as jobs:
        await trial.time(run)


async def idle(trial: Trial) -> None:
    shares = []
    async with AsyncJobs(trial.store.url, resume={RESUMABLE: echo}) as jobs:
        assert (await jobs.run(RESUMABLE, echo, 1)).result == 1
        for _ in range(trial.size(3, quick=1)):
            used, began = time.process_time(), time.perf_counter()
            await asyncio.sleep(trial.size(2, quick=0.05))
            shares.append(100 * (time.process_time() - used) / (time.perf_counter() - began))
    trial.report("an idle worker's share of a core", "percent", shares, under=1)


ROWS = [
    overhead(
        "added to a plain job by a resumable kind beside it",
        plain_jobs,
        partial(plain_jobs, may_resume=False),
        "percent",
        under=2,
    ),
    *(experiment("resuming stored steps", it, stored_steps) for it in (SQLITE, REDIS, POSTGRES)),
    *(experiment("idle, ready to resume", it, idle) for it in (SQLITE, REDIS, POSTGRES)),
]
