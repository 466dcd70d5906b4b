"""Each list and page for operators, among a million remembered jobs of 100,000 accounts."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import httpx2

from benchmarks.apps.crowd import DAY, KINDS, claim_of, fill
from benchmarks.harness import POSTGRES, REDIS, SQLITE, Trial, experiment
from longrun import AsyncJobs, JobNotFound, Kind
from longrun.dashboard import create_app

HUNG = Kind("hung")


async def crowded(trial: Trial) -> None:
    count, accounts = trial.size((1_000_000, 100_000), quick=(400, 40))
    running, limit, rounds = trial.size((1000, 1000, 5), quick=(4, 4, 1))
    async with AsyncJobs(trial.store.url) as jobs:
        assert await jobs.search() == []
    await fill(trial.store, count, accounts)
    kept, expired = claim_of(count - 7, accounts), claim_of(7, accounts)

    async def measure(work: str, ask: Callable[[], Awaitable[Any]], found: int) -> None:
        seconds = []
        for _ in range(rounds):
            began, result = time.perf_counter(), await ask()
            seconds.append(time.perf_counter() - began)
            assert len(result) == found, (work, len(result))
        trial.report(f"among a million jobs, {work}", "seconds", seconds, under=0.5)

    async def search(**filters: Any) -> list[Any]:
        """In a new session, as each command has."""
        async with AsyncJobs(trial.store.url) as own:
            return await own.search(limit=limit, **filters)

    async def show(job_id: str) -> list[Any]:
        async with AsyncJobs(trial.store.url) as own:
            with suppress(JobNotFound):
                return [await own.inspect(job_id)]
        return []

    async def page(path: str, field: str) -> Any:
        return (await browser.get(f"http://127.0.0.1/secret/api/{path}")).json()[field]

    release = asyncio.Event()
    async with (
        AsyncJobs(trial.store.url, max_jobs=2 * running) as worker,
        AsyncJobs(trial.store.url) as jobs,
        httpx2.AsyncClient(transport=httpx2.ASGITransport(create_app(jobs, "secret"))) as browser,
    ):
        for number in range(running):
            await worker.run(HUNG, release.wait, account=f"account-{number}", wait=0)
        await worker.search(limit=1)  # It then has written all that it owes to an index.
        for work, ask, found in [
            ("the newest", search, limit),
            ("the running", partial(search, status="running"), running),
            ("the failed", partial(search, status="failed"), limit),
            ("a status that none has", partial(search, status="cancelled"), 0),
            ("one kind", partial(search, kind=KINDS[3]), limit),
            ("a kind that none has", partial(search, kind="other"), 0),
            ("the older", partial(search, older_than=DAY / 3), limit),
            ("one account", partial(search, account=kept.account), min(limit, 5)),
            ("by key", partial(search, key=expired.key), 1),
            ("by id", partial(show, kept.id), 1),
            ("by an unknown id", partial(show, "0" * 32), 0),
            ("the dashboard's overview", partial(page, "overview", "ended"), min(500, count // 2)),
            ("the dashboard's list", partial(page, "jobs", "jobs"), 200),
            ("the dashboard's page of a job", partial(page, f"jobs/{kept.id}", "attempts"), 1),
        ]:
            await measure(work, ask, found)
        release.set()


ROWS = [experiment("inspecting a million jobs", it, crowded) for it in (SQLITE, REDIS, POSTGRES)]
