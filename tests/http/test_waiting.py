"""How long a request is held, and what it gets then."""

import re
import threading

import pytest

from longrun import Kind, progress
from tests.http.harness import KEY, Reply, on_memory


def test_work_that_ends_within_the_wait_gets_the_handlers_own_answer(api, app, clock):
    app.hold()
    app.reply = Reply.json(201, rows=7)
    held = api.later(api.post, body=b"filter")
    clock.await_wait(75)
    clock.advance(74.9)
    app.release()
    answer = held.result()
    assert (answer.status, answer.json()) == (201, {"rows": 7})
    assert re.fullmatch("[0-9a-f]{32}", answer.job_id)
    assert answer.job_status is None
    assert not answer.replayed
    assert [call.body for call in app.calls] == [b"filter"]


def test_longer_work_gets_a_202_after_75_seconds_and_goes_on(api, app, clock):
    app.hold()
    held = api.later(api.post)
    clock.sit_out(75)
    accepted = held.result()
    fields, url = accepted.json(), f"/jobs/{accepted.job_id}"
    assert (accepted.status, accepted.job_status) == (202, "running")
    assert accepted.header("Location") == url
    assert accepted.header("Retry-After") == "5"
    assert accepted.header("Cache-Control") == "no-store"
    assert accepted.header("Preference-Applied") is None
    assert re.search("Do not resend.*poll.*60 minutes", fields.pop("message"))
    assert fields == {
        "jobId": accepted.job_id,
        "status": "running",
        "kind": "export",
        "phase": "running",
        "progress": None,
        "elapsedMs": 75000,
        "statusUrl": url,
        "retryAfterSeconds": 5,
    }
    app.release()
    assert api.outcome(accepted.job_id).json() == {"run": 1}


def test_the_202_has_the_last_progress_and_keeps_what_a_report_leaves_out(api, app):
    reported = threading.Event()

    async def handler(call):
        progress(1, 7000, label="<Loading>", phase="searching")
        progress(2000)
        reported.set()
        await call.until(app.gate)
        return Reply()

    app.handler = handler
    app.hold()
    job_id = api.start()
    assert reported.wait(30)
    fields = api.poll(job_id).json()
    assert fields["phase"] == "searching"
    assert fields["progress"] == {"done": 2000, "total": 7000, "label": "<Loading>"}


@on_memory
def test_settings_shape_the_202(serve, app, clock):
    api = serve(
        Kind("export", keep=86400),
        wait=7,
        retry_after=2,
        jobs_path="/v1/tasks/",
        header_prefix="Y-",
    )
    app.hold()
    held = api.later(api.post)
    clock.sit_out(7)
    accepted = held.result()
    assert accepted.header("Location") == f"/v1/tasks/{accepted.header('Y-Job-Id')}"
    assert (accepted.header("Y-Job-Status"), accepted.job_id) == ("running", None)
    assert accepted.header("Retry-After") == "2"
    assert "24 hours" in accepted.json()["message"]
    assert api.get(accepted.header("Location")).status == 202
    assert {"Y-Job-Id", "Y-Job-Status", "Location"} <= set(api.longrun.expose_headers)


@on_memory
@pytest.mark.parametrize(
    ("headers", "seconds", "applied"),
    [
        (["wait=10"], 10, "wait=10"),
        (["wait=600"], 75, "wait=75"),
        (["respond-async, wait=10"], 10, "respond-async, wait=10"),
        (["handling=lenient", 'WAIT = "10"; a=b', "wait=20"], 10, "wait=10"),
        (["wait=soon"], 75, None),
    ],
)
def test_prefer_sets_the_wait(api, app, clock, headers, seconds, applied):
    app.hold()
    held = api.later(api.post, headers=[("Prefer", it) for it in headers])
    clock.sit_out(seconds)
    assert held.result().status == 202
    assert held.result().header("Preference-Applied") == applied


@on_memory
def test_only_the_wait_is_applied_to_an_answer_that_comes_in_time(api):
    answer = api.post(prefer="respond-async, wait=10")
    assert (answer.status, answer.header("Preference-Applied")) == (200, "wait=10")


def test_respond_async_gets_a_202_even_if_the_job_has_just_ended(api):
    accepted = api.post(prefer="respond-async")
    assert (accepted.status, accepted.json()["status"]) == (202, "running")
    assert accepted.header("Preference-Applied") == "respond-async"
    assert api.outcome(accepted.job_id).json() == {"run": 1}


@on_memory
def test_respond_async_leaves_a_server_error_to_the_poll(api, app):
    app.reply = Reply.json(500)
    assert api.outcome(api.start()).status == 500


@pytest.mark.parametrize("prefer", ["respond-async", "wait=0"])
def test_an_input_error_comes_directly_even_with_no_wait(serve, app, prefer):
    app.reply = Reply.json(422, error="bad_filter")
    answer = serve(grace=30).post(prefer=prefer)
    assert (answer.status, answer.json(), answer.job_status) == (422, {"error": "bad_filter"}, None)
    assert answer.header("Preference-Applied") != "respond-async"


@on_memory
def test_a_silent_handler_gets_its_202_when_the_grace_has_passed_in_real_time(serve, app):
    async def handler(call):
        await call.until(app.gate)
        return Reply()

    app.handler = handler
    app.hold()
    assert serve(grace=0.02).post(prefer="wait=0").status == 202


@on_memory
def test_progress_ends_the_grace(serve, app):
    api = serve(grace=60)
    app.hold()
    assert api.later(api.post, prefer="wait=0").result(30).status == 202


def test_a_repeat_of_an_ended_job_gets_its_answer_whatever_prefer_says(api):
    api.post(key=KEY)
    repeat = api.post(key=KEY, prefer="respond-async")
    assert (repeat.status, repeat.header("Preference-Applied")) == (200, None)


@pytest.mark.parametrize("step", [-3600, 3600])
def test_a_step_of_the_wall_clock_changes_no_wait(api, app, clock, step):
    app.hold()
    held = api.later(api.post)
    clock.await_wait(75)
    clock.step_wall_clock(step)
    clock.advance(74)
    assert api.get("/ping").status == 200
    assert not held.done()
    clock.advance(1)
    assert held.result().json()["elapsedMs"] == 75000
