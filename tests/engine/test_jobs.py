import contextvars
import datetime
import threading
from decimal import Decimal

import pytest

from longrun import (
    CapacityBusy,
    ConfigError,
    InvalidKey,
    JobNotFound,
    Jobs,
    KeyReused,
    Kind,
    NoResult,
    current_job,
    progress,
)
from longrun.events import AnswersEvicted, JobEnded, JobRepeated, JobStarted, Refused
from longrun.stores import MemoryStore
from tests.http.harness import KEY, on_memory
from tests.support.processes import eventually

REPORT = Kind("report")


def echo(value=None):
    return value


def test_results_are_json_values_or_bytes(jobs):
    for value in (None, {"rows": [1, 2.5, "é", 10**30]}, b"\xff\0", b"", ""):
        job = jobs.run(REPORT, echo, value, account="acme")
        assert (job.status, job.result, job.error) == ("completed", value, None)
        assert jobs.get(job.id, account="acme").result == value


@on_memory
@pytest.mark.parametrize("result", [{1}, float("nan"), datetime.date(2030, 1, 1)], ids=repr)
def test_any_other_result_fails_its_job(jobs, result):
    assert "JSON value or bytes" in jobs.run(REPORT, echo, result).error


def test_a_function_that_raises_fails_its_job_for_good(jobs, caplog):
    job = jobs.run(REPORT, int, "seven", key=KEY)
    again = jobs.run(REPORT, int, "seven", key=KEY)
    assert (again.id, again.status, again.outcome) == (job.id, "failed", "crashed")
    with pytest.raises(NoResult, match=r"ValueError.*seven"):
        _ = again.result
    assert caplog.text.count("Traceback") == 1


def test_run_waits_75_seconds_and_get_only_if_asked(jobs, clock, gate, later):
    running = later(jobs.run, REPORT, gate.wait)
    clock.sit_out(75)
    job = jobs.get(running.result().id)
    assert (job.status, job.elapsed, job.progress) == ("running", 75, None)
    with pytest.raises(NoResult, match="still running"):
        _ = job.result
    ended = later(jobs.get, job.id, wait=datetime.timedelta(minutes=5))
    clock.await_wait(300)
    gate.set()
    assert ended.result().result is True


def test_a_key_is_bound_to_its_kind_and_arguments(jobs):
    first = jobs.run(REPORT, dict, a=1, b=[2], key=KEY)
    assert jobs.run(REPORT, dict, b=[2.0], a=1, key=KEY).id == first.id
    assert jobs.run(REPORT, dict, a=1, b=[2], key=KEY, account="other").id != first.id
    for kind, a in [(REPORT, 2), (REPORT, True), (Kind("other"), 1)]:
        with pytest.raises(KeyReused):
            jobs.run(kind, dict, a=a, b=[2], key=KEY)


def test_only_a_key_joins_and_an_account_has_a_cap(jobs, gate):
    kind = Kind("report", max_running=3)
    ids = [jobs.run(kind, gate.wait, key=key, wait=0).id for key in (None, None, KEY, KEY)]
    assert len(set(ids)) == 3
    with pytest.raises(CapacityBusy) as refusal:
        jobs.run(kind, echo)
    assert refusal.value.retry_after == 30
    assert [job.id for job in jobs.list()] == ids[2::-1]


def test_a_job_is_its_accounts_alone_then_expires_and_is_forgotten(jobs, clock):
    job = jobs.run(REPORT, echo, account=7)
    for job_id, account in [(job.id, 8), ("nonsense", 7)]:
        with pytest.raises(JobNotFound):
            jobs.get(job_id, account=account)
    assert jobs.accounts() == ["7"]
    clock.advance(3600)
    assert (jobs.get(job.id, account="7").status, jobs.list(account=7)) == ("expired", [])
    clock.advance(86400)
    with pytest.raises(JobNotFound):
        jobs.get(job.id, account=7)


@on_memory
def test_wrong_arguments_start_nothing(jobs):
    for error, text, arguments, options in [
        (ConfigError, "kind", ("report", echo), {}),
        (ConfigError, "the function", (REPORT, None), {}),
        (ConfigError, "JSON values", (REPORT, echo, {1}), {"key": KEY}),
        (ConfigError, "wait", (REPORT, echo), {"wait": -1}),
        (ConfigError, "account", (REPORT, echo), {"account": None}),
        (InvalidKey, "1 to 255", (REPORT, echo), {"key": ""}),
    ]:
        with pytest.raises(error, match=text):
            jobs.run(*arguments, **options)
    assert jobs.accounts() == []


@on_memory
def test_namespaces_share_nothing(make):
    store = MemoryStore()
    first, second = (make(Jobs, store, namespace=name) for name in "ab")
    assert first.run(REPORT, echo, 1, key=KEY).id != second.run(REPORT, echo, 2, key=KEY).id


def test_progress_reaches_another_reader_of_the_store(make, store_url, gate):
    def work():
        progress(Decimal("1.5"), 10, label="Loading", phase="searching")
        progress(total=float("inf"))
        gate.wait()

    store = MemoryStore() if store_url == "memory://" else store_url
    job_id, reader = make(Jobs, store).run(REPORT, work, wait=0).id, make(Jobs, store)
    expected = {"done": 1.5, "total": None, "label": "Loading"}
    eventually(lambda: reader.get(job_id).progress == expected)
    assert reader.get(job_id).phase == "searching"
    gate.set()
    assert reader.get(job_id, wait=60).progress.done == 1.5


def test_outside_a_job_progress_does_nothing():
    assert (progress(1, 2), current_job()) == (None, None)


def test_a_job_runs_on_a_thread_of_its_own_in_a_copy_of_the_callers_context():
    request_id = contextvars.ContextVar("request_id")
    request_id.set("r-1")
    with Jobs("memory://") as jobs:
        assert jobs.run(REPORT, request_id.get).result == "r-1"
        assert jobs.run(REPORT, threading.get_ident).result != threading.get_ident()


@on_memory
def test_events_tell_what_happened(make):
    events = []
    jobs = make(Jobs, on_event=events.append, max_finished=1)
    job = jobs.run(REPORT, echo, key=KEY)
    eventually(lambda: len(events) == 2)
    jobs.run(REPORT, echo, key=KEY)
    with pytest.raises(KeyReused):
        jobs.run(REPORT, echo, 1, key=KEY)
    who = (job.id, "report", "default")
    assert events == [
        JobStarted(*who, {}),
        JobEnded(*who, "completed", "completed", 0),
        JobRepeated(*who),
        Refused("key_reused", "report"),
    ]
    jobs.run(REPORT, echo)
    eventually(lambda: AnswersEvicted(1) in events)


@on_memory
def test_a_hook_that_raises_harms_no_job(make, caplog):
    assert make(Jobs, on_event=len).run(REPORT, echo, 7).result == 7
    assert "on_event hook failed" in caplog.text
