"""Cancelling, timeouts, drain and crashes."""

import threading

import anyio
import pytest

from longrun import JobNotCancellable, Jobs, Kind, ServerBusy, progress
from longrun.stores import MemoryStore
from longrun.testing import crash
from tests.http.harness import KEY, on_memory

STOPPABLE = Kind("report", cancellable=True, timeout=40)


@pytest.fixture
def shared_store(store_url):
    return MemoryStore() if store_url == "memory://" else store_url


@pytest.fixture
def start_endless(runtime, gate):
    """Starts work that goes on until it is stopped. Gives the job, and an event for its exit."""
    began, left = threading.Event(), threading.Event()

    def on_thread():
        began.set()
        try:
            while not gate.wait(0.003):
                progress()
        finally:
            left.set()

    async def on_loop():
        began.set()
        try:
            while not gate.is_set():
                await anyio.sleep(0.003)
        finally:
            left.set()

    def start(jobs, is_async=runtime != "threads"):
        job = jobs.run(STOPPABLE, on_loop if is_async else on_thread, key=KEY, wait=0)
        assert began.wait(30)
        return job, left

    return start


def test_any_user_of_the_store_can_cancel(make, shared_store, start_endless):
    job, left = start_endless(make(Jobs, shared_store))
    assert make(Jobs, shared_store).cancel(job.id, wait=30).status == "cancelled"
    assert left.is_set()


@on_memory
def test_a_plain_function_is_stopped_at_its_next_progress(jobs, start_endless):
    job, left = start_endless(jobs, is_async=False)
    assert jobs.cancel(job.id, wait=30).status == "cancelled"
    assert left.is_set()


@on_memory
def test_a_plain_function_that_finishes_first_keeps_its_result(jobs, gate):
    began = threading.Event()
    job = jobs.run(STOPPABLE, lambda: began.set() or gate.wait(), wait=0)
    assert began.wait(30)
    assert jobs.cancel(job.id).status == "running"
    gate.set()
    assert jobs.get(job.id, wait=30).result is True


@on_memory
def test_only_a_cancellable_kind_can_be_cancelled(jobs, gate):
    with pytest.raises(JobNotCancellable):
        jobs.cancel(jobs.run(Kind("report"), gate.wait, wait=0).id)


def test_a_timeout_stops_the_work(jobs, clock, start_endless):
    job, left = start_endless(jobs)
    clock.sit_out(40)
    job = jobs.get(job.id, wait=30)
    assert (job.status, job.outcome, left.is_set()) == ("failed", "timed_out", True)


def test_closing_refuses_new_jobs_and_lets_running_ones_finish(
    make, shared_store, start_endless, clock, gate, later
):
    jobs = make(Jobs, shared_store)
    job, _ = start_endless(jobs)
    closing = later(jobs.close)
    clock.await_wait(25)
    with pytest.raises(ServerBusy, match="shutting down"):
        jobs.run(STOPPABLE, int)
    gate.set()
    closing.result()
    assert make(Jobs, shared_store).get(job.id).status == "completed"


def test_what_outlasts_the_drain_is_interrupted(make, shared_store, start_endless, clock, later):
    jobs = make(Jobs, shared_store)
    job, left = start_endless(jobs)
    closing = later(jobs.close)
    clock.sit_out(25)
    closing.result()
    assert make(Jobs, shared_store).get(job.id).outcome == "interrupted"
    assert left.wait(30)


def test_after_a_crash_a_key_never_runs_again(jobs, start_endless):
    job, left = start_endless(jobs)
    crash(getattr(jobs, "service", jobs))
    assert left.wait(30)
    again = jobs.run(STOPPABLE, pytest.fail, key=KEY)
    assert (again.id, again.outcome) == (job.id, "interrupted")
