"""`GET /jobs`."""

import pytest

from tests.http.harness import ALICE_2, BOB, Reply, on_memory


def test_the_list_has_a_credentials_own_running_and_kept_jobs_newest_first(api, app, clock):
    api.post()
    clock.advance(3600)
    completed = api.post().job_id
    api.post(token=ALICE_2), api.post(token=BOB)
    app.reply = Reply.json(400)
    failed = api.post().job_id
    app.hold()
    running = api.start()
    page = api.get("/jobs")
    assert page.header("Cache-Control") == "no-store"
    assert page.json()["next"] is None
    assert [(it["jobId"], it["status"], it["kind"]) for it in page.json()["jobs"]] == [
        (running, "running", "export"),
        (failed, "failed", "export"),
        (completed, "completed", "export"),
    ]
    assert page.json()["jobs"][0]["startedAt"] == "2030-01-01T01:00:00Z"


def test_pages_neither_skip_nor_repeat_while_jobs_are_added(api):
    started = [api.post().job_id for _ in range(100)]
    assert api.get("/jobs").json()["next"] is None
    started.append(api.post().job_id)
    first = api.get("/jobs").json()
    api.post()
    second = api.get(f"/jobs/?cursor={first['next']}").json()
    assert [it["jobId"] for it in first["jobs"] + second["jobs"]] == started[::-1]
    assert (len(first["jobs"]), second["next"]) == (100, None)


@on_memory
@pytest.mark.parametrize("cursor", ["soon", "-1", "%C2%B2", "9" * 19])
def test_a_cursor_that_longrun_did_not_give_is_refused(api, cursor):
    assert api.get(f"/jobs?cursor={cursor}").error == (400, "invalid_cursor")
