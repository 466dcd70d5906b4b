"""What a handler answers is what its callers get."""

import gzip

import pytest

from tests.stacks.apps import work
from tests.stacks.apps.cors import ORIGIN
from tests.stacks.served.pairs import only
from tests.support.processes import eventually

OF_THE_REQUEST = ("date", "x-job-", "x-ratelimit-", "idempotent-", "cache-control")
OF_THE_HOP = ("connection", "transfer-encoding", "vary")  # CORS middleware adds to `Vary`.


def own_headers(response, *ignored):
    pairs = [(name.lower(), value) for name, value in response.headers]
    kept = [it for it in pairs if not it[0].startswith((*OF_THE_REQUEST, *OF_THE_HOP, *ignored))]
    return sorted(kept, key=lambda it: it[0])  # Servers reorder names, but never repeats.


@pytest.mark.parametrize(
    ("view", "body"),
    [
        ("binary", b"".join(work.BINARY_CHUNKS)),
        ("file", work.FILE.read_bytes()),
        ("status?code=204", b""),
    ],
    ids=["chunks", "file", "204"],
)
def test_first_answer_poll_and_replay_match_the_bare_view(site, key, view, body):
    bare = site.post(f"/plain/{view}")
    first = site.post(f"/work/{view}", key=key)
    again = [site.poll(first.job_id), site.post(f"/work/{view}", key=key)]

    for answer in (first, *again):
        assert (answer.status, answer.body) == (bare.status, body)
    # A server adds a length of its own where it can see the whole body.
    assert own_headers(first, "content-length") == own_headers(bare, "content-length")
    for answer in again:
        assert own_headers(answer) == own_headers(first, "set-cookie")
    if view == "binary":
        assert ", ".join(first.all("Link")) == ", ".join(work.LINKS)
        assert len(first.all("Set-Cookie")) == 2


def test_background_work_neither_delays_nor_spoils_the_answer(site, task, key):
    target = f"/work/background?task={task.path}"
    answer = site.post(target, key=key)
    assert (answer.status, answer.body) == (200, b"done")

    task.release()
    eventually(lambda: f"background work failed for {task.path}" in site.server.output)
    assert site.poll(answer.job_id).job_status == "completed"
    assert site.post(target, key=key).body == b"done"
    assert task.notes == ["started", "finished"]


def test_background_work_that_raises_at_once_leaves_the_answer(site, task):
    task.release()
    answer = site.post(f"/work/background?task={task.path}")
    assert (answer.status, answer.body) == (200, b"done")


def test_a_stream_that_breaks_is_never_a_short_200(site, task):
    answer = site.post(f"/work/broken?task={task.path}")
    assert answer.error == site.poll(answer.job_id).error == (500, "job_failed")


def test_compression_inside_leaves_a_body_that_any_poller_can_read(site):
    accepts_gzip = {"Accept-Encoding": "gzip"}
    bare = site.post("/plain/text", headers=accepts_gzip)
    assert gzip.decompress(bare.body).decode() == work.TEXT

    polled = site.poll(site.post("/work/text", headers=accepts_gzip).job_id)
    assert (polled.header("Content-Encoding"), polled.body.decode()) == (None, work.TEXT)


@pytest.mark.parametrize(("code", "status"), [(202, "completed"), (404, "failed"), (429, "failed")])
def test_a_handlers_own_status_is_told_from_longruns(site, code, status):
    answer = site.post(f"/work/status?code={code}")
    polled = site.poll(answer.job_id)
    assert (answer.status, answer.job_status) == (code, None)
    assert (polled.status, polled.job_status) == (code, status)


@only("asgi")
def test_cors_outside_lets_a_browser_read_the_202_and_the_429(site, task):
    origin = {"Origin": ORIGIN}
    asks = {**origin, "Access-Control-Request-Method": "POST"}
    assert site.request("OPTIONS", "/work/block", token=None, headers=asks).status == 200

    accepted = site.post(f"/work/block?task={task.path}", prefer="respond-async", headers=origin)
    site.post("/limited/text")
    refused = site.post("/limited/text", headers=origin)

    assert (accepted.status, refused.status) == (202, 429)
    for answer in (accepted, refused):
        assert answer.header("Access-Control-Allow-Origin") == ORIGIN
        exposed = answer.header("Access-Control-Expose-Headers").lower().split(", ")
        sent = {name.lower() for name, _ in answer.headers}
        needed = {it for it in sent if it.startswith(("x-", "retry-", "location", "preference"))}
        assert "retry-after" in needed and needed <= set(exposed)


def test_location_has_the_mount_prefix_once(site, task):
    accepted = site.post(f"/work/block?task={task.path}", prefer="respond-async")
    assert accepted.header("Location") == f"{site.pair.mount}/jobs/{accepted.job_id}"
    assert accepted.header("X-RateLimit-Limit") == "100000"
    assert site.poll(accepted.job_id).job_status == "running"


def test_a_job_keeps_its_database_and_context_after_its_202(site, task):
    job_id = site.start(f"/work/query?task={task.path}", headers={"X-Request-Id": "request-7"})
    task.release()
    assert site.outcome(job_id).body == b"42 request-7"


@only("flask")
def test_stream_with_context_runs_on_one_thread_and_tears_down_as_without_longrun(site, new_task):
    def steps(lane):
        task = new_task()
        assert site.post(f"/{lane}/with-context?task={task.path}").body.decode() == task.path
        eventually(lambda: task.notes[-1].startswith("close"))
        names, threads = zip(*(note.split(":") for note in task.notes), strict=True)
        assert len(set(threads)) == 1
        return names

    assert steps("work") == steps("plain")


def test_a_pools_slot_is_free_by_the_last_byte(site):
    assert [site.post("/pooled/text").status for _ in range(20)] == [200] * 20
