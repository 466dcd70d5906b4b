"""Cancelling and `timeout`."""

import threading
from itertools import count

import pytest

from longrun import JobCancelled, Kind, progress
from tests.http.harness import KEY, Reply, on_memory

CANCELLABLE = Kind("export", cancellable=True, max_running=1)


@pytest.fixture
def endless(app):
    """A handler that reports progress until it is stopped."""

    async def handler(call):
        for done in count():
            try:
                progress(done)
            except Exception:
                pytest.fail("`except Exception` must not catch a stop")
            await call.pause()
            if app.gate.is_set():
                return Reply()
        return None

    app.handler = handler
    app.hold()


@pytest.mark.usefixtures("endless")
def test_a_cancelled_job_stops_frees_its_slot_and_keeps_its_key(serve, app):
    api = serve(CANCELLABLE)
    job_id = api.start(key=KEY)
    app.await_runs(1)
    for answer in (api.cancel(job_id, prefer="wait=60"), api.poll(job_id), api.cancel(job_id)):
        assert (answer.error, answer.job_status) == ((410, "job_cancelled"), "cancelled")
    assert api.post(key=KEY).error == (410, "job_cancelled")
    app.release()
    assert (api.post().status, app.runs) == (200, 2)


@pytest.mark.usefixtures("endless")
def test_a_job_is_stopped_at_its_timeout(serve, app, clock):
    api = serve(Kind("export", timeout=40))
    held = api.later(api.post)
    clock.await_wait(40)
    clock.advance(39.9)
    assert api.get("/jobs").json()["jobs"][0]["status"] == "running"
    clock.advance(0.1)
    poll = api.poll(held.result().job_id)
    assert held.result().error == poll.error == (504, "job_timed_out")
    assert (held.result().job_status, poll.job_status) == (None, "failed")


def test_a_job_holds_its_slot_until_it_has_stopped_and_its_answer_stands(serve, app):
    asked = threading.Event()

    async def handler(call):
        try:
            while not app.gate.is_set():
                progress()
                await call.pause()
        except BaseException as stop:
            assert call.is_async or isinstance(stop, JobCancelled)
            asked.set()
        await call.until(app.gate, shield=True)
        return Reply.json(200, finished=True)

    app.handler = handler
    app.hold()
    api = serve(CANCELLABLE)
    job_id = api.start()
    app.await_runs(1)
    assert api.cancel(job_id).job_status == "running"
    assert asked.wait(30)
    assert api.post(body=b"other").error == (429, "job_capacity_busy")
    app.release()
    assert api.outcome(job_id).json() == {"finished": True}


@on_memory
def test_cancelling_an_ended_job_gives_its_answer(serve):
    api = serve(CANCELLABLE)
    answer = api.cancel(api.post().job_id)
    assert (answer.json(), answer.job_status) == ({"run": 1}, "completed")


def test_a_kind_is_not_cancellable_by_default(api, app):
    app.hold()
    job_id = api.start()
    refusal = api.cancel(job_id)
    assert (refusal.error, refusal.job_id) == ((405, "job_not_cancellable"), job_id)
    assert refusal.header("Allow") == "GET, HEAD"
    app.release()
    assert api.outcome(job_id).job_status == "completed"
