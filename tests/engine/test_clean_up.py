"""An async function that is stopped may still await, and its threads still count."""

import asyncio
import threading

import pytest

from longrun import AsyncJobs, CapacityBusy, Kind


@pytest.mark.parametrize(("timeout", "status"), [(None, "cancelled"), (0.1, "failed")])
def test_a_stopped_function_rolls_back_to_the_end(timeout, status):
    story = []

    async def main():
        began = asyncio.Event()

        async def work():
            try:
                began.set()
                await asyncio.sleep(60)
            finally:
                for step in ("rolling back", "rolled back"):
                    await asyncio.sleep(0.02)
                    story.append(step)

        async with AsyncJobs("memory://") as jobs:
            job = await jobs.run(Kind("report", cancellable=True, timeout=timeout), work, wait=0)
            await began.wait()
            if timeout is None:
                await jobs.cancel(job.id)
            story.append((await jobs.get(job.id, wait=15)).status)

    asyncio.run(main())
    assert story == ["rolling back", "rolled back", status]


def test_a_cancelled_function_holds_its_slot_until_its_executor_call_ends():
    kind = Kind("report", cancellable=True, max_running=1)
    began, may_end = threading.Event(), threading.Event()

    def block():
        began.set()
        may_end.wait(15)

    async def work():
        await asyncio.get_running_loop().run_in_executor(None, block)

    async def main():
        async with AsyncJobs("memory://") as jobs:
            job = await jobs.run(kind, work, wait=0)
            await asyncio.to_thread(began.wait, 15)
            await jobs.cancel(job.id)
            try:
                assert (await jobs.get(job.id, wait=0.2)).status == "running"
                with pytest.raises(CapacityBusy):
                    await jobs.run(kind, work, wait=0)
            finally:
                may_end.set()
            assert (await jobs.get(job.id, wait=15)).status != "running"

    asyncio.run(main())
