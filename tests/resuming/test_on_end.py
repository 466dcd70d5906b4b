"""`on_end` is called at least once, however a job ends."""

import queue

import anyio
import pytest

from longrun import Jobs, Kind, current_job
from longrun.testing import crash
from tests.resuming.conftest import engine_of, lapse, on_each_runtime, on_each_store
from tests.support.processes import eventually


@pytest.fixture
def told():
    return queue.Queue()


def settle(jobs):
    """Return once all that is owed now has been told."""
    engine = engine_of(jobs)
    eventually(lambda: not engine._roster.errands())
    engine.scout.look()
    eventually(lambda: not engine.scout._takers and not engine._roster.errands())


@on_each_runtime
@pytest.mark.parametrize("is_async", [False, True])
def test_it_gets_the_ended_job_once_and_outside_the_job(make, told, clock, is_async):
    def on_end(job):
        told.put((job, current_job()))

    async def on_end_async(job):
        await anyio.sleep(0)
        on_end(job)

    jobs, kind = make(Jobs), Kind("plain", on_end=on_end_async if is_async else on_end)
    done = jobs.run(kind, int, "7")
    job, inside = told.get(timeout=10)
    assert (job.id, job.result, inside) == (done.id, 7, None)
    jobs.run(kind, int, "seven")
    assert "ValueError" in told.get(timeout=10)[0].error
    settle(jobs)
    clock.advance(100)
    settle(jobs)
    assert told.empty()


@on_each_store
def test_it_hears_of_a_killed_worker(make, told, gate):
    jobs, kind = make(Jobs), Kind("plain", on_end=told.put)
    job = jobs.run(kind, gate.wait, 60, wait=0)
    crash(jobs)
    ended = told.get(timeout=10)
    assert (ended.id, ended.outcome) == (job.id, "interrupted")


def test_it_is_called_again_when_the_outcome_changes(shared_store_url, told, gate):
    kind = Kind("plain", on_end=told.put)
    with Jobs(shared_store_url) as paused, Jobs(shared_store_url, resume={kind: int}):
        paused.run(kind, gate.wait, 60, wait=0)
        lapse(paused)
        assert told.get(timeout=10).outcome == "interrupted"
        gate.set()
        assert told.get(timeout=10).result is True


@on_each_store
def test_a_call_that_dies_with_its_worker_is_made_again(make, told, gate, clock):
    def on_end(job):
        told.put(job)
        gate.wait(60)

    jobs = make(Jobs, lease=0.5)
    jobs.run(Kind("plain", on_end=on_end), bytes, 3_000_000)
    told.get(timeout=10)
    crash(jobs)
    clock.advance(1)
    assert told.get(timeout=10).result == bytes(3_000_000)


@pytest.mark.parametrize(("runtime", "store_url"), [("threads", "memory://")])
def test_if_it_raises_it_is_called_with_growing_pauses_until_keep_is_over(make, clock):
    seconds, calls = 0, []

    def on_end(job):
        calls.append(seconds)
        raise ConnectionError

    jobs = make(Jobs)
    jobs.run(Kind("plain", keep=20, on_end=on_end), int)
    while seconds < 40:
        settle(jobs)
        seconds += 1
        clock.advance(1)
    assert calls == [0, 1, 2, 4, 8, 16]
