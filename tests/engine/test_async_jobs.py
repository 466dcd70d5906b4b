"""What only an event loop can show."""

import threading
import time

import anyio
import pytest

from longrun import AsyncJobs, ConfigError, Jobs, Kind
from longrun.stores import MemoryStore

REPORT = Kind("report")
on_each_loop = pytest.mark.parametrize("backend", ["asyncio", "trio"])


@on_each_loop
def test_ten_thousand_waiters_need_no_threads_and_are_all_woken(backend, clock):
    async def main():
        done, results = anyio.Event(), []

        async def wait_for(job_id):
            results.append((await jobs.get(job_id, wait=60)).status)

        async with AsyncJobs("memory://", clock=clock) as jobs, anyio.create_task_group() as tasks:
            job = await jobs.run(REPORT, done.wait, wait=0)
            threads = threading.active_count()
            for _ in range(10_000):
                tasks.start_soon(wait_for, job.id)
            await anyio.wait_all_tasks_blocked()
            assert not results
            assert threading.active_count() <= threads + 2  # The timers, and a chore.
            done.set()
        return results

    assert anyio.run(main, backend=backend) == ["completed"] * 10_000


@on_each_loop
def test_a_job_outlives_the_task_that_started_it(backend):
    async def main():
        began, done = anyio.Event(), anyio.Event()

        async def work():
            began.set()
            await done.wait()
            return "whole"

        async with AsyncJobs("memory://") as jobs:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(jobs.run, REPORT, work)
                await began.wait()
                tasks.cancel_scope.cancel()
            done.set()
            [job] = await jobs.list()
            return (await jobs.get(job.id, wait=30)).result

    assert anyio.run(main, backend=backend) == "whole"


@on_each_loop
def test_a_job_that_blocks_its_loop_keeps_its_lease(backend):
    store = MemoryStore()

    async def block():
        time.sleep(1.2)
        with Jobs(store) as reader:
            return reader.list()[0].status

    async def main():
        async with AsyncJobs(store, lease=1) as jobs:
            return (await jobs.run(REPORT, block)).result

    assert anyio.run(main, backend=backend) == "running"


def test_jobs_refuses_an_async_function():
    with Jobs("memory://") as jobs, pytest.raises(ConfigError, match="AsyncJobs"):
        jobs.run(REPORT, anyio.sleep, 0)
