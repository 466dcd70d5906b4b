"""Several workers on one store: who has a job, and when."""

import asyncio
import contextvars
import threading

import pytest
from msgspec.structs import replace

from longrun import CapacityBusy, JobCancelled, Jobs, Kind, current_job, progress, step
from longrun.core.outcome import Blob
from longrun.runtime.threads import THREADS, run_blocking
from longrun.stores import MemoryStore, open_store
from longrun.testing import crash
from longrun.testing.conformance.driver import Driver, new_claim
from tests.resuming.conftest import engine_of, lapse, on_each_store
from tests.support.processes import eventually

EXPORT = Kind("export", resumable=True, cancellable=True, max_running=1)


@pytest.fixture
def store_url(shared_store_url):
    return shared_store_url


@pytest.fixture
def held(work, gate):
    """A job whose first attempt is held in a step that is not repeatable."""

    def charge():
        work("charge")
        gate.wait(60)
        return "receipt"

    def export():
        step("first", work, "first", repeatable=True)
        receipt = step("charge", charge)
        return [receipt, step("last", work, "last", current_job().attempt)]

    return export


def begin_to_close(jobs, later):
    closing = later(jobs.close)
    eventually(lambda: not engine_of(jobs).is_open)
    return closing


def test_a_job_is_handed_over_at_its_next_step(make, held, work, gate, later):
    old = make(Jobs, resume={EXPORT: held})
    job = old.run(EXPORT, held, wait=0)
    eventually(lambda: work.ran["charge"])
    closing = begin_to_close(old, later)
    gate.set()
    closing.result(10)
    bystander = make(Jobs)
    assert bystander.get(job.id).status == "running"
    with pytest.raises(CapacityBusy):
        bystander.run(Kind("export", max_running=1), int)
    assert make(Jobs, resume={EXPORT: held}).get(job.id, wait=10).result == ["receipt", 2]
    assert work.ran == {"first": 1, "charge": 1, "last": 1}


@on_each_store
def test_a_hand_over_waits_for_the_steps_in_flight(make, work, gate, later):
    closing = threading.Event()

    def export():
        slow = later(
            contextvars.copy_context().run, step, "slow", lambda: [work("slow"), gate.wait(9)]
        )
        closing.wait(60)
        work("at the step")
        step("next", work, "next")
        return slow.result()

    old, new = (make(Jobs, resume={EXPORT: export}) for _ in range(2))
    job = old.run(EXPORT, export, wait=0)
    eventually(lambda: work.ran["slow"])
    begin_to_close(old, later)
    closing.set()
    eventually(lambda: work.ran["at the step"])
    assert not work.ran["next"]
    gate.set()
    assert new.get(job.id, wait=10).result == [None, True]
    assert work.ran == {"slow": 1, "next": 1, "at the step": 2}


@on_each_store
def test_with_no_step_to_reach_it_gets_its_drain_and_then_moves_however_often(make, work):
    def report():
        work("start")
        while current_job().attempt < 5:
            progress()
            threading.Event().wait(0.002)
        return "done"

    jobs = make(Jobs, resume={EXPORT: report}, drain=0.01)
    job = jobs.run(EXPORT, report, wait=0)
    for attempt in range(1, 5):
        eventually(lambda attempt=attempt: work.ran["start"] == attempt)
        jobs.close()
        jobs = make(Jobs, resume={EXPORT: report}, drain=0.01)
        engine_of(jobs).scout.look()
    assert jobs.get(job.id, wait=10).result == "done"


def test_the_memory_store_never_hands_over(held, work, gate, later):
    with Jobs(MemoryStore(), resume={EXPORT: held}) as jobs:
        job = jobs.run(EXPORT, held, wait=0)
        closing = begin_to_close(jobs, later)
        gate.set()
        closing.result(10)
        assert jobs.get(job.id).result == ["receipt", 1]


@on_each_store
def test_a_late_result_is_taken_and_a_repeat_then_resumes(make, held, work, gate):
    paused, other = (make(Jobs, resume={EXPORT: held}) for _ in range(2))
    job = paused.run(EXPORT, held, key="k", wait=0)
    eventually(lambda: work.ran["charge"])
    lapse(paused)
    assert "'charge'" in other.get(job.id, wait=10).error
    assert other.run(EXPORT, held, key="k").outcome == "interrupted"
    gate.set()
    eventually(lambda: not engine_of(paused).count_held())
    again = other.run(EXPORT, held, key="k")
    assert (again.id, again.result) == (job.id, ["receipt", 3])
    assert work.ran == {"first": 1, "charge": 1, "last": 1}


@on_each_store
def test_the_answer_of_a_paused_attempt_reaches_nobody(make, work, gate, later):
    def report():
        work("start")
        if current_job().attempt == 1:
            gate.wait(60)
        return current_job().attempt

    paused, other = (make(Jobs, resume={EXPORT: report}) for _ in range(2))
    waiting = later(paused.run, EXPORT, report)
    eventually(lambda: work.ran["start"])
    lapse(paused)
    assert other.get(other.list()[0].id, wait=10).result == 2
    gate.set()
    assert waiting.result(10).result == 2


@on_each_store
def test_a_paused_attempt_stops_at_its_next_step(make, work, gate):
    def export():
        if current_job().attempt == 1:
            gate.wait(60)
        try:
            step("page", work, current_job().attempt, repeatable=True)
        except JobCancelled:
            work("stopped")
            raise

    paused, other = (
        make(Jobs, resume={EXPORT: export}, lease=0.3),
        make(Jobs, resume={EXPORT: export}),
    )
    job = paused.run(EXPORT, export, wait=0)
    lapse(paused)
    assert other.get(job.id, wait=10).status == "completed"
    gate.set()
    eventually(lambda: work.ran["stopped"])
    assert work.ran == {2: 1, "stopped": 1}


@on_each_store
def test_three_deaths_in_a_row_with_no_new_step_end_a_job_for_good(make, work):
    def export():
        if current_job().attempt == 3:
            step("progress at last", int)
        work("start")
        crash(jobs)
        engine_of(jobs).scout.look()

    jobs = make(Jobs, resume={EXPORT: export})
    for _ in range(2):
        assert "died 3 times in a row" in jobs.run(EXPORT, export, key="k").error
    assert work.ran["start"] == 6


@on_each_store
@pytest.mark.parametrize("ends_as", ["cancelled", "timed_out"])
def test_a_cancel_or_a_timeout_reaches_a_job_between_workers(make, work, gate, clock, ends_as):
    kind = Kind("export", resumable=True, cancellable=True, timeout=60)

    def export():
        work("start")
        gate.wait(60)

    old = make(Jobs, resume={kind: export})
    job = old.run(kind, export, wait=0)
    eventually(lambda: work.ran["start"])
    engine_of(old).scout.close()
    if ends_as == "cancelled":
        old.cancel(job.id)
        engine_of(old).scout.close()
    crash(old)
    clock.advance(61 if ends_as == "timed_out" else 1)
    assert make(Jobs, resume={kind: export}).get(job.id, wait=10).outcome == ends_as
    assert work.ran["start"] == 1


def leave_behind(store_url, claim, request=b""):
    """A job whose worker is gone."""
    with Driver(open_store(store_url), namespace="longrun", real_time=True) as driver:
        driver.claim(claim, 1000, request=request)
        driver.renew(claim, lease=0)


@on_each_store
def test_a_job_is_found_behind_many_that_are_for_other_workers(make, store_url, monkeypatch):
    monkeypatch.setattr("longrun.engine.resuming.scout._PAGE", 2)
    alike = {"account": "default", "route": "", "twin": "", "resume_within": 600}
    *others, own = sorted((new_claim(**alike) for _ in range(6)), key=lambda it: it.id)
    for claim in others:
        leave_behind(store_url, replace(claim, kind="other"))
    leave_behind(store_url, own, b'\0\0\0\1[["7"],{}]')
    jobs = make(Jobs, resume={EXPORT: int})
    assert jobs.get(own.id, wait=10).result == 7
    assert {jobs.get(it.id).status for it in others} == {"running"}


@on_each_store
def test_a_crash_while_the_request_is_stored_ends_cleanly(make, store_url, work):
    claim = new_claim(account="default", route="", resume_within=600)
    leave_behind(store_url, claim, b'\0\0\0\2[["the first of two pieces')
    job = make(Jobs, resume={EXPORT: work}).get(claim.id, wait=10)
    assert (job.outcome, work.ran) == ("interrupted", {}) and "stored the request" in job.error


@on_each_store
def test_a_repeat_resumes_a_job_that_nobody_took_up_within_the_cap(make, work, gate, clock):
    kind = Kind("export", resumable=True, max_running=1)
    kind.terms = (*kind.terms[:3], 0.05, False)  # In place of ten minutes.

    def export():
        step("charge", work, "charge")
        work("charged")
        return gate.wait(60)

    old = make(Jobs, resume={kind: export})
    job = old.run(kind, export, key="k", wait=0)
    eventually(lambda: work.ran["charged"])
    engine_of(old).scout.close()
    crash(old)
    new = make(Jobs)
    assert new.get(job.id, wait=10).outcome == "interrupted"
    store, claim = engine_of(new)._store, job._job.claim
    assert run_blocking(store.read_blob(THREADS, claim, Blob.REQUEST, 0, 1)) == []
    rival = new.run(Kind("export"), gate.wait, 60, wait=0)
    with pytest.raises(CapacityBusy):
        old.run(kind, export, key="k")
    gate.set()
    new.get(rival.id, wait=10)
    again = old.run(kind, export, key="k")
    assert (again.id, again.result, work.ran["charge"]) == (job.id, True, 1)


def test_a_later_attempt_outlives_a_flush_but_cannot_move_again(
    redis_url, redis_server, work, gate
):
    def export():
        step("charge", work, "charge")
        work("waiting")
        gate.wait(60)
        return step("last", work, "last", current_job().attempt)

    with Jobs(redis_url, resume={EXPORT: export}) as jobs:
        job = jobs.run(EXPORT, export, key="k", wait=0)
        eventually(lambda: work.ran["waiting"])
        crash(jobs)
        eventually(lambda: work.ran["waiting"] == 2)
        redis_server.admin("FLUSHALL")
        gate.set()
        ended = jobs.get(job.id, wait=10)
    assert (ended.result, ended._job.claim.resume_within) == (2, 0)
    with Jobs(redis_url) as reader:
        assert (reader.get(job.id).result, work.ran) == (2, {"charge": 1, "waiting": 2, "last": 1})


def test_a_process_with_nothing_to_resume_never_looks_for_work():
    with Jobs("memory://") as jobs:
        jobs.run(Kind("plain"), int)
        assert not engine_of(jobs).scout._looker.scheduled


@pytest.mark.parametrize("runtime", ["asyncio"])
def test_a_job_whose_own_code_always_cancels_its_task_ends(make, work):
    async def export():
        work("start")
        asyncio.current_task().cancel()  # As a watchdog does.
        await asyncio.sleep(60)

    job = make(Jobs, resume={EXPORT: export}).run(EXPORT, export, wait=0)
    reader = make(Jobs)
    eventually(lambda: reader.get(job.id, wait=0).status != "running")
    assert "3 times in a row" in reader.get(job.id).error
    assert work.ran["start"] == 3
