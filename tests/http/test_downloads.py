"""An answer that is collected by a poll, whole or in parts."""

import random
from urllib.parse import urljoin

from tests.http.harness import KEY, Reply, on_memory

BINARY = ("Content-Type", "application/octet-stream")
FILE = random.Random(0).randbytes(1000)
MIB = 1 << 20


def stored(api, app, *headers, body=FILE, status=200):
    app.reply = Reply(status, body, [BINARY, *headers])
    return api.post().job_id


def assert_is_part(answer, body, first, last):
    assert (answer.status, answer.job_status) == (206, "completed")
    assert answer.header("Content-Range") == f"bytes {first}-{last}/{len(body)}"
    assert answer.header("Content-Length") == str(last + 1 - first)
    assert answer.body == body[first : last + 1]


def test_a_poll_gives_the_range_that_it_is_asked_for(api, app):
    job_id = stored(api, app, ("Content-Length", "1000"))
    spans = {
        "100-": (100, 999),
        "0-0": (0, 0),
        "10-19": (10, 19),
        "990-5000": (990, 999),
        "-10": (990, 999),
        "-5000": (0, 999),
    }
    for asked, span in spans.items():
        assert_is_part(api.poll(job_id, headers={"Range": f"bytes={asked}"}), FILE, *span)


def test_a_range_may_begin_and_end_anywhere_in_a_large_answer(api, app):
    body = random.Random(1).randbytes(2 * MIB + 500)
    job_id = stored(api, app, body=iter([body[:700_000], body[700_000:]]))
    for first, last in [
        (MIB - 1, MIB),
        (MIB, 2 * MIB - 1),
        (5, 2 * MIB + 7),
        (2 * MIB, 2 * MIB + 499),
    ]:
        answer = api.poll(job_id, headers={"Range": f"bytes={first}-{last}"})
        assert_is_part(answer, body, first, last)


@on_memory
def test_a_range_past_the_end_gets_416_with_the_size(api, app):
    answer = api.poll(stored(api, app), headers={"Range": "bytes=1000-"})
    assert (answer.status, answer.header("Content-Range")) == (416, "bytes */1000")


@on_memory
def test_several_ranges_or_a_malformed_one_get_the_whole_answer(api, app):
    job_id = stored(api, app)
    for asked in ("bytes=0-1,5-6", "bytes=a-b", "bytes=-", "rows=0-1"):
        answer = api.poll(job_id, headers={"Range": asked})
        assert (answer.status, answer.body) == (200, FILE), asked


@on_memory
def test_an_error_and_a_202_are_never_cut_to_a_range(api, app):
    headers = {"Range": "bytes=5-"}
    failed = api.poll(stored(api, app, status=422), headers=headers)
    assert (failed.status, failed.body) == (422, FILE)
    app.hold()
    assert api.poll(api.start(), headers=headers).json()["status"] == "running"


@on_memory
def test_if_range_resumes_only_the_same_file(api, app):
    modified = "Tue, 01 Jan 2019 00:00:00 GMT"
    job_id = stored(api, app, ("ETag", '"v1"'), ("Last-Modified", modified))

    def resume(validator):
        return api.poll(job_id, headers={"Range": "bytes=100-", "If-Range": validator})

    for same in ('"v1"', modified):
        assert_is_part(resume(same), FILE, 100, 999)
    for other in ('"v2"', 'W/"v1"', "Wed, 02 Jan 2019 00:00:00 GMT"):
        answer = resume(other)
        assert (answer.status, answer.body) == (200, FILE), other


@on_memory
def test_a_relative_location_leads_where_it_did(api, app):
    url = "http://api.test/reports/7/export?a=1"
    for number, location in enumerate(["files/7", "../8", "?page=2", "/files/7", "//cdn.test/7"]):
        app.reply = Reply(201, b"", [BINARY, ("Location", location)])
        first, replay = (api.post("/reports/7/export?a=1", key=f"{KEY}{number}") for _ in range(2))
        polled = api.poll(first.job_id).header("Location")
        assert urljoin(f"http://api.test/jobs/{first.job_id}", polled) == urljoin(url, location)
        for answer in (first, replay):
            assert urljoin(url, answer.header("Location")) == urljoin(url, location)


def test_the_list_calls_no_ended_jobs_phase_running(api, app):
    api.post()
    app.reply = Reply.json(400)
    api.post()
    app.hold()
    api.start()
    phases = [it.get("phase") for it in api.get("/jobs").json()["jobs"]]
    assert [it == "running" for it in phases] == [True, False, False]
