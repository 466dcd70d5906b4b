"""`search`, `inspect` and `abandon`."""

import time

import pytest

from longrun import ConfigError, JobNotFound, Jobs, Kind, progress, step
from longrun.events import JobEnded
from longrun.runtime.clock import Clock
from longrun.runtime.timers import Timers
from longrun.stores import MemoryStore, open_store
from longrun.testing import crash
from tests.support.processes import eventually

REPORT, EXPORT = Kind("report"), Kind("export", max_running=1)
RESUMABLE = Kind("resumable", resumable=True)


def fail(text="no plan"):
    raise ValueError(text)


def test_a_search_filters_and_a_record_goes_with_its_answer(jobs, clock):
    old = jobs.run(REPORT, fail, account=7, key="first")
    clock.advance(600)
    new = jobs.run(EXPORT, dict, account="acme")

    def found(**filters):
        return [job.id for job in jobs.search(**filters)]

    assert found() == found(limit=None, kind=None) == [new.id, old.id]
    for filters in [{"limit": 1}, {"kind": "export"}, {"newer_than": 60}, {"account": "acme"}]:
        assert found(**filters) == [new.id]
    for filters in [{"status": "failed"}, {"older_than": 60}, {"key": "first"}, {"account": 7}]:
        assert found(**filters) == [old.id]
    record = jobs.inspect(old.id.upper())
    assert (record.error, record.key, record.method) == ("ValueError: no plan", "first", None)
    assert record.worker and "raise ValueError(text)" in record.traceback
    with pytest.raises(JobNotFound):
        jobs.inspect(old.id, account="acme")

    clock.advance(3000)
    assert (found(), found(key="first")) == ([new.id], [old.id])
    record = jobs.inspect(old.id)
    assert (record.status, record.worker, record.traceback) == ("expired", None, None)


def test_a_search_takes_an_outcome_for_a_status(store_url, gate):
    with Jobs(store_url) as jobs:
        crashed, hung = jobs.run(REPORT, fail), jobs.run(EXPORT, gate.wait, 60, wait=0)
        jobs.abandon(hung.id)
        gate.set()
        wanted = {" Crashed ": [crashed], "interrupted": [hung], "FAILED": [hung, crashed]}
        for status, found in (wanted | {"timed out": [], "canceled": []}).items():
            assert [it.id for it in jobs.search(status=status)] == [it.id for it in found]


def test_a_resumable_job_without_a_worker_says_so(store_url, gate):
    def export():
        step("mail", gate.wait, 60)

    store = open_store(store_url)
    with Jobs(store, resume={RESUMABLE: export}, drain=0) as worker, Jobs(store) as operator:
        job = worker.run(RESUMABLE, export, wait=0)
        eventually(lambda: operator.inspect(job.id).steps)
        assert not operator.inspect(job.id).awaits_worker
        worker._engine.scout.remove(worker._flow._station)  # Nobody is left to take it up.
        crash(worker)
        gate.set()
        [listed], record = operator.search(status="running"), operator.inspect(job.id)
    assert listed.awaits_worker and record.as_dict()["awaitsWorker"]
    assert (record.attempts[0].outcome, record.steps[0].outcome) == ("lost", "cut off")


def test_a_job_that_hangs_past_its_timeout_is_logged(gate, caplog):
    with Jobs("memory://") as jobs:
        job = jobs.run(Kind("hung", timeout=0.01), gate.wait, 60, wait=0)
        eventually(lambda: f"{job.id} is past its timeout" in caplog.text)
        jobs.abandon(job.id)
        eventually(lambda: f"{job.id} was abandoned" in caplog.text)
        gate.set()


def test_an_abandoned_job_frees_its_slot_and_its_late_result_is_dropped(make, gate, later):
    events = []
    jobs = make(Jobs, on_event=events.append)
    held = later(jobs.run, EXPORT, gate.wait, key="hung")
    [job] = eventually(lambda: jobs.search(status="running"))
    assert jobs.abandon(job.id).abandoned and jobs.abandon(job.id).attempt == 1
    assert held.result(10).outcome == "interrupted"
    done = jobs.run(EXPORT, dict)
    assert not jobs.abandon(done.id).abandoned and jobs.get(done.id).result == {}
    gate.set()
    assert jobs.run(EXPORT, gate.wait, key="hung").outcome == "interrupted"
    ends = [it.outcome for it in events if isinstance(it, JobEnded) and it.job_id == job.id]
    assert ends == ["interrupted"]


def test_a_resumable_job_that_answers_before_it_hears_is_counted_as_interrupted(gate):
    events, store = [], MemoryStore()

    def export():
        gate.wait(10)

    with Jobs(store, resume={RESUMABLE: export}, on_event=events.append) as worker:
        job = worker.run(RESUMABLE, export, wait=0)
        with Jobs(store) as operator:
            operator.abandon(job.id)
        gate.set()
    assert [it.outcome for it in events if isinstance(it, JobEnded)] == ["interrupted"]


def test_the_worker_of_a_slow_job_hears_before_its_next_renewal(store_url, gate):
    now, store, events = [0.0], open_store(store_url), []
    timers = Timers(lambda: now[0])
    clock = Clock(time.time, timers, timers)

    def has_heard_after(seconds):
        now[0] += seconds
        timers.fire_due()
        return [it.outcome for it in events if isinstance(it, JobEnded)]

    with Jobs(store, clock=clock, lease=4000, on_event=events.append) as worker:
        job = worker.run(EXPORT, gate.wait, 30, wait=0)
        assert not has_heard_after(1000)  # Its first renewal.
        try:
            with Jobs(store, clock=clock) as operator:
                operator.abandon(job.id)
            assert eventually(lambda: has_heard_after(0.1)) == ["interrupted"] and now[0] < 2000
        finally:
            gate.set()
            eventually(lambda: has_heard_after(1000))


def test_a_record_is_bounded(store_url, caplog):
    caplog.set_level("CRITICAL", "longrun")  # xdist cannot pass on a log with a lone surrogate.

    def nest(depth):
        try:
            nest(depth - 1) if depth else fail("\udcff" + "x" * 100_000)
        except ValueError as error:
            raise ValueError("y" * 5000) from error

    def export():
        for page in range(300):
            step(f"{page} {'z' * 400}", int, repeatable=True)
        step("last", nest, 40, repeatable=True)

    with Jobs(store_url, resume={RESUMABLE: export}) as jobs:
        job = jobs.inspect(jobs.run(RESUMABLE, export).id)
    assert len(job.error) == 500 and len(job.traceback) < 16_100 and "in nest" in job.traceback
    assert (job.step_count, len(job.steps), len(job.steps[0].name)) == (301, 200, 100)
    assert [it.outcome for it in job.steps[-2:]] == ["completed", "failed"]


class Mute(Exception):
    def __str__(self):
        raise RuntimeError


class Proxy(Exception):
    def __getattr__(self, name):
        raise KeyError(name)


@pytest.mark.parametrize(
    "error",
    [
        Mute(),
        Proxy(),
        SyntaxError("bad", ("file", 1, "no offset", 3)),
        ExceptionGroup("many", [ExceptionGroup("more", [OSError("\0" * 900)] * 50)] * 50),
    ],
    ids=lambda it: type(it).__name__,
)
def test_a_job_ends_whatever_it_raises(error, caplog):
    caplog.set_level("CRITICAL", "longrun")

    def throw():
        raise error

    with Jobs("memory://") as jobs:
        job = jobs.inspect(jobs.run(REPORT, throw, wait=5).id)
    assert job.outcome == "crashed" and type(error).__name__ in job.error
    assert "in throw" in job.traceback and len(job.traceback) < 16_100


def test_a_timeout_shows_where_the_job_was():
    def crawl():
        while True:
            progress(1)
            time.sleep(0.005)

    with Jobs("memory://") as jobs:
        job = jobs.inspect(jobs.run(Kind("crawl", timeout=0.02), crawl).id)
    assert "time limit" in job.error and "in crawl" in job.traceback


@pytest.mark.parametrize(
    "filters",
    [{"status": "broken"}, {"newer_than": "1h"}, {"limit": 0}, {"kinds": "a"}, {"key": 7}],
)
def test_a_wrong_filter_is_named(filters):
    with Jobs("memory://") as jobs, pytest.raises(ConfigError, match=next(iter(filters))):
        jobs.search(**filters)
