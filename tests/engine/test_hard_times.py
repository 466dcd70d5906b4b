"""One job's trouble, or a moment's, must not become every job's."""

import asyncio
import contextlib
import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from longrun import AsyncJobs, ConfigError, Jobs, Kind, Limit, Limiter, StoreUnavailable, progress
from longrun.runtime.base import Signal
from longrun.runtime.chore import Chore
from longrun.runtime.loops import current_runtime
from longrun.runtime.threads import THREADS, run_blocking
from longrun.runtime.timers import REAL_TIMERS
from longrun.runtime.workers import WORKERS
from longrun.stores.lanes import Lanes
from tests.support.processes import eventually

REPORT = Kind("report")


@contextlib.contextmanager
def no_new_threads():
    refused = []

    def refuse(task):
        refused.append(task)
        raise RuntimeError("can't start new thread")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(WORKERS, "submit", refuse)
        yield refused


def test_a_chore_goes_on_after_threads_ran_out():
    done = threading.Event()
    chore = Chore(REAL_TIMERS, 0.01, done.set)
    with no_new_threads() as refused:
        chore.schedule()
        eventually(lambda: chore._run in refused)
    assert done.wait(10)


def test_a_lane_goes_on_after_threads_ran_out():
    entered, gate = threading.Event(), threading.Event()

    class Echo:
        async def exchange(self, runtime, steps):
            entered.set()
            gate.wait(10)
            return list(steps)

    lanes = Lanes(Echo, 1.0)

    def send(step):
        return run_blocking(lanes.send(THREADS, step))

    with ThreadPoolExecutor(2) as callers, no_new_threads():
        first = callers.submit(send, 1)
        entered.wait(10)
        second = callers.submit(send, 2)
        eventually(lambda: lanes._lanes[THREADS].queue)
        gate.set()
        assert first.result(10) == 1
        with pytest.raises(StoreUnavailable, match="thread"):
            second.result(10)
    assert send(3) == 3


def test_progress_that_cannot_be_written_down_harms_nothing():
    class Detached:
        def __str__(self):
            raise LookupError("its session has closed")

    with Jobs("memory://") as jobs:
        job = jobs.run(REPORT, lambda: progress(1, 2, label=Detached()), wait=10)
        assert (job.status, job.progress) == ("completed", {"done": 1, "total": 2, "label": None})
        assert jobs.run(REPORT, progress, "Loading").progress.label == "Loading"


def test_a_claim_that_waited_on_a_blocked_loop_starts_with_a_whole_lease(sqlite_url):
    async def scenario():
        async with AsyncJobs(sqlite_url, lease=1) as jobs:

            async def own_status():
                with Jobs(sqlite_url) as other_worker:
                    return other_worker.list()[0].status

            running = asyncio.ensure_future(jobs.run(REPORT, own_status))
            await asyncio.sleep(0)  # The claim is on its way.
            time.sleep(1.3)
            return (await running).result

    assert asyncio.run(scenario()) == "running"


@pytest.mark.parametrize("cancellable", [True, False])
def test_a_hung_job_keeps_no_closed_store_busy(sqlite_url, gate, cancellable, monkeypatch):
    monkeypatch.setattr("longrun.engine.leases._WATCH_AFTER", 0.0)
    jobs = Jobs(sqlite_url, drain=0, lease=1)
    watched = jobs._engine._session.news.by_job
    try:
        jobs.run(Kind("report", cancellable=cancellable), gate.wait, wait=0)
        eventually(lambda: watched)
        jobs.close()
        assert not watched
    finally:
        gate.set()


def test_a_loop_that_is_closed_under_a_waiter_lets_go_of_it():
    async def wait():
        await current_runtime().wait((Signal(),))

    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *_: None)
    waiter = weakref.ref(loop.create_task(wait()))
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()
    gc.collect()
    assert waiter() is None


def test_a_refusal_is_false():
    limiter = Limiter("memory://")
    assert [bool(limiter.hit(Limit("1/minute"), "acme")) for _ in range(2)] == [True, False]


def test_a_key_under_the_name_that_clients_use_is_not_ignored():
    with pytest.raises(ConfigError, match="key="):
        Jobs("memory://").run(REPORT, dict, idempotency_key="report-2027")
