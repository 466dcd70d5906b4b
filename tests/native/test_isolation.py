import asyncio
import threading
import time

from longrun import Kind, progress
from longrun.testing import isolated
from tests.native.calls import longrun_with


def test_async_jobs_share_the_store_and_follow_isolated():
    lr = longrun_with()

    async def start():
        async with lr.async_jobs as jobs:
            return await jobs.run(Kind("sum"), sum, [1, 2], key="once")

    first = asyncio.run(start())
    with isolated(lr):
        assert asyncio.run(start()).id != first.id
    assert asyncio.run(start()).id == first.id
    assert lr.jobs.get(first.id).result == 3


def test_a_job_that_a_test_left_running_is_stopped():
    lr, stopped = longrun_with(), threading.Event()

    def endless():
        try:
            while True:
                progress(0)
                time.sleep(0.005)
        finally:
            stopped.set()

    with isolated(lr):
        lr.jobs.run(Kind("endless"), endless, wait=0)
    assert stopped.wait(10)
