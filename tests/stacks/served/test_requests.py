"""Uploads, hang-ups and requests that try to slip past."""

import random
import socket
from urllib.parse import urlsplit

import pytest

from tests.stacks.served.pairs import only
from tests.stacks.served.sockets import answer_on, begin, chunk
from tests.support.processes import eventually

CHUNKED = "Transfer-Encoding: chunked"


def hang_up_then_repeat(site, task, key, view):
    target = f"/work/{view}?task={task.path}"
    with begin(site, target, f"Idempotency-Key: {key}", "Prefer: wait=1", "Content-Length: 0"):
        eventually(lambda: task.notes)
    assert site.post(target, key=key, prefer="wait=0").job_status == "running"
    task.release()
    repeat = site.post(target, key=key)
    assert task.notes == ["started", "finished"]
    assert (repeat.status, repeat.replayed) == (200, True)
    return repeat.body


@pytest.mark.parametrize(("view", "body"), [("block", b"done"), ("stream", b"first,second")])
def test_a_hang_up_does_not_stop_a_sync_handler(site, task, key, view, body):
    assert hang_up_then_repeat(site, task, key, view) == body


@only("asgi", "django")
def test_a_hang_up_does_not_stop_an_async_handler(site, task, key):
    assert hang_up_then_repeat(site, task, key, "wait") == b"done"


def test_a_large_body_reaches_the_handler_whole(site):
    body = random.Random(1).randbytes(2_200_000)
    assert site.post("/work/echo", body=body).body == body


def test_a_chunked_body_reaches_the_handler_whole_or_is_refused(site):
    pieces = [b"one,", b"\xff" * 10_000, b",three"]
    body = b"".join(map(chunk, (*pieces, b"")))
    answer = answer_on(begin(site, "/work/echo", CHUNKED, body=body))
    if site.pair.is_any_of(["wsgi-granian"]):  # It cannot tell a whole body from half of one.
        assert answer.error == (400, "incomplete_body")
    else:
        assert answer.body == b"".join(pieces)


@pytest.mark.parametrize(
    ("framing", "half"),
    [("Content-Length: 8", b"half"), (CHUNKED, chunk(b"half"))],
    ids=["length", "chunked"],
)
def test_half_an_upload_runs_nothing_and_leaves_its_key_free(site, key, framing, half):
    jobs_before = site.listed()[:1]
    with begin(site, "/work/echo", f"Idempotency-Key: {key}", framing, body=half) as connection:
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(4096):  # Until the server has dealt with it.
            pass

    whole = site.post("/work/echo", key=key, body=b"complete")
    assert (whole.body, whole.replayed) == (b"complete", False)
    assert site.listed()[1:2] == jobs_before


@only("fastapi", "starlette", "flask")
def test_a_redirect_for_a_slash_is_followed_with_the_same_key(site, task, key):
    task.release()
    path = "/work/folder" if site.pair.framework == "flask" else "/work/block/"
    redirect = site.post(f"{path}?task={task.path}", key=key)
    assert redirect.status in (307, 308)

    location = urlsplit(redirect.header("Location"))
    answer = site.post(f"{location.path.removeprefix(site.pair.mount)}?{location.query}", key=key)
    assert (answer.status, answer.body) == (200, b"done")
    assert task.notes == ["started", "finished"]


@only("django-asgi")
def test_a_method_in_lower_case_is_still_limited(site):
    site.post("/limited/text")
    assert answer_on(begin(site, "/limited/text", method="post")).status == 429


@only("wsgi")
def test_an_upgrade_header_passes_no_limit_and_no_key(site):
    upgrade = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Key": "a" * 22 + "==",
    }
    answer = site.get("/work/text", key="two words", headers=upgrade)
    assert answer.error == (400, "invalid_idempotency_key")
    assert answer.header("X-RateLimit-Limit") == "100000"


@only("wsgi")
def test_waits_are_short_only_where_requests_cannot_overlap(site):
    applied = site.post("/work/text", prefer="wait=70").header("Preference-Applied")
    assert applied == ("wait=20" if site.pair.server == "sync" else "wait=70")
