"""What a poll says of a job in each state."""

import pytest

from longrun import current_job
from longrun.testing import crash
from tests.http.harness import KEY, Reply, on_memory


def test_a_poll_of_a_running_job_does_not_wait(api, app, clock):
    app.hold()
    job_id = api.start()
    clock.advance(1.5)
    poll = api.poll(job_id)
    assert (poll.status, poll.job_status, poll.job_id) == (202, "running", job_id)
    assert poll.header("Location") == f"/jobs/{job_id}"
    assert poll.json()["elapsedMs"] == 1500


def test_a_waiting_poll_is_woken_by_the_jobs_end(api, app, clock):
    app.hold()
    held = api.later(api.poll, api.start(), prefer="wait=30")
    clock.await_wait(30)
    app.release()
    poll = held.result()
    assert (poll.json(), poll.job_status) == ({"run": 1}, "completed")
    assert poll.header("Preference-Applied") == "wait=30"


def test_a_polls_wait_is_cut_to_60_seconds(api, app, clock):
    app.hold()
    held = api.later(api.poll, api.start(), prefer="wait=1000")
    clock.sit_out(60)
    assert (held.result().status, held.result().header("Preference-Applied")) == (202, "wait=60")


def test_the_status_header_tells_a_handlers_answer_from_longruns(api, app):
    expected = {200: "completed", 202: "completed", 400: "failed", 404: "failed", 429: "failed"}
    for status, job_status in expected.items():
        app.reply = Reply.json(status, own=True)
        first = api.post()
        poll = api.poll(first.job_id)
        assert (first.status, first.job_status) == (status, None)
        assert (poll.status, poll.job_status, poll.json()) == (status, job_status, {"own": True})
        assert (poll.job_id, poll.replayed) == (first.job_id, False)


def test_a_handler_that_raises_fails_its_job_and_gives_nothing_away(api, app):
    async def handler(call):
        raise RuntimeError("the ledger is locked")

    app.handler = handler
    first = api.post(key=KEY)
    poll, replay = api.poll(first.job_id), api.post(key=KEY)
    assert first.status == poll.status == replay.status == 500
    assert first.body == poll.body == replay.body
    assert b"ledger" not in first.body
    assert (poll.job_status, app.runs) == ("failed", 1)


def test_a_stream_that_breaks_is_never_a_short_200(api, app, caplog):
    def rows():
        yield b"id,name\n"
        raise RuntimeError("the cursor closed")

    app.reply = Reply(body=rows())
    first = api.post()
    assert first.error == api.poll(first.job_id).error == (500, "job_failed")
    assert "the cursor closed" in caplog.text


def test_a_crash_interrupts_a_job_frees_its_slot_and_keeps_its_key(api, app):
    app.hold()
    job_id = api.start(key=KEY)
    app.await_runs(1)
    crash(api.longrun)
    app.release()
    poll, replay = api.poll(job_id), api.post(key=KEY)
    assert poll.error == replay.error == (500, "job_interrupted")
    assert (poll.job_status, replay.replayed, app.runs) == ("failed", True, 1)
    assert "partly done" in poll.json()["message"]


def test_a_waiting_poll_sees_a_lease_lapse(serve, app):
    api = serve(lease=0.2)
    app.hold()
    job_id = api.start()
    crash(api.longrun, lapse=False)
    assert api.outcome(job_id).error == (500, "job_interrupted")


@on_memory
@pytest.mark.parametrize("job_id", ["f" * 32, "f" * 31, "g" * 32, "%ff%20", "f" * 32 + "/more"])
def test_an_unknown_or_malformed_id_is_not_found(api, app, job_id):
    poll = api.poll(job_id, prefer="wait=60")
    assert (poll.error, poll.job_status, app.runs) == ((404, "job_not_found"), None, 0)


@on_memory
def test_head_polls_without_a_body_and_other_methods_are_refused(api, app):
    url = f"/jobs/{api.post().job_id}"
    head = api.request("HEAD", url)
    assert (head.status, head.job_status, head.body) == (200, "completed", b"")
    for path, allowed in [(url, "GET, HEAD, DELETE"), ("/jobs", "GET, HEAD")]:
        refusal = api.post(path)
        assert (refusal.error, refusal.header("Allow")) == ((405, "method_not_allowed"), allowed)
    assert app.runs == 1


@on_memory
def test_a_handler_knows_its_job(api, app):
    async def handler(call):
        return Reply.json(200, job=current_job())

    app.handler = handler
    answer = api.post(key=KEY)
    assert answer.json()["job"] == [answer.job_id, "export", "alice", KEY, False, 1]
    assert api.get("/other").json()["job"] is None
