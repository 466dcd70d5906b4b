"""Cancels and timeouts reach each framework's handlers."""

import time

import pytest

from tests.stacks.served.pairs import only
from tests.support.processes import eventually


def cancel(site, task, view):
    job_id = site.start(f"/work/{view}?task={task.path}")
    eventually(lambda: task.notes)
    assert site.cancel(job_id, prefer="wait=15").error == (410, "job_cancelled")
    return task.notes


@pytest.mark.parametrize("view", ["block", "stream"])
def test_a_cancel_stops_a_sync_handler_at_its_next_progress(site, task, view):
    assert cancel(site, task, view) == ["started", "stopped"]


@only("asgi")
def test_a_cancel_stops_an_async_handler(site, task):
    assert cancel(site, task, "wait") == ["started", "stopped"]


def test_a_timeout_stops_a_sync_handler(site, task):
    assert site.post(f"/timed/block?task={task.path}").error == (504, "job_timed_out")
    assert task.notes in ([], ["started", "stopped"])  # A busy machine may not have begun it.


def test_a_sync_handler_that_never_reports_runs_on_and_its_answer_stands(site, task):
    job_id = site.start(f"/work/deaf?task={task.path}")
    eventually(lambda: task.notes == ["started", "deaf"])
    site.cancel(job_id)
    time.sleep(0.4)  # Longer than longrun takes to cancel async code.
    assert site.poll(job_id).job_status == "running"

    task.release()
    answer = site.outcome(job_id)
    assert (answer.job_status, answer.body) == ("completed", b"done")
