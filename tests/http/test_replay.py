"""A stored answer is what the first request got."""

import random
from operator import itemgetter

import pytest

from tests.http.harness import KEY, Reply, on_memory

BINARY = ("Content-Type", "application/octet-stream")


def first_poll_and_replay(api):
    first = api.post(key=KEY)
    return first, api.poll(first.job_id), api.post(key=KEY)


@pytest.mark.parametrize("piece_size", [0, 100, 900_000])
def test_a_streamed_binary_body_comes_back_byte_for_byte(api, app, piece_size):
    pieces = [random.Random(seed).randbytes(piece_size) for seed in range(3)]
    app.reply = Reply(201, iter(pieces), [BINARY])
    for answer in first_poll_and_replay(api):
        assert (answer.status, answer.body) == (201, b"".join(pieces))


def test_a_204_is_replayed(api, app):
    app.reply = Reply(204, b"", [])
    assert [(it.status, it.body) for it in first_poll_and_replay(api)] == [(204, b"")] * 3


def test_headers_keep_their_order_and_repeats(api, app):
    own = [("x-own-b", "2"), ("x-own-a", "caf\xe9"), ("x-own-b", "1")]
    app.reply = Reply(headers=[BINARY, *own])
    first, *others = (
        [(name.lower(), value) for name, value in it.headers if name.lower().startswith("x-own")]
        for it in first_poll_and_replay(api)
    )
    assert others == [first, first]
    by_name = itemgetter(0)  # Some servers sort or group headers.
    assert sorted(first, key=by_name) == sorted(own, key=by_name)


def test_cookies_and_cors_headers_reach_only_the_first_request(api, app):
    private = [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("Access-Control-Allow-Origin", "*")]
    app.reply = Reply(headers=[BINARY, *private, ("X-RateLimit-Limit", "7")])
    first, *others = first_poll_and_replay(api)
    assert [it.partition(";")[0] for it in first.all("Set-Cookie")] == ["a=1", "b=2"]
    for name in ("Set-Cookie", "Access-Control-Allow-Origin", "X-RateLimit-Limit"):
        assert first.all(name)
        assert [it.all(name) for it in others] == [[], []]


@on_memory
def test_only_a_poll_overrides_cache_control(api, app):
    app.reply = Reply(headers=[BINARY, ("Cache-Control", "max-age=60")])
    caching = [it.header("Cache-Control") for it in first_poll_and_replay(api)]
    assert caching == ["max-age=60", "no-store", "max-age=60"]


@on_memory
def test_a_handler_cannot_pass_on_another_services_job_headers(api, app):
    theirs = [("X-Job-Id", "7"), ("X-Job-Status", "running"), ("Idempotent-Replayed", "true")]
    app.reply = Reply(headers=[BINARY, *theirs])
    first, poll, replay = first_poll_and_replay(api)
    assert first.job_id == poll.job_id == replay.job_id != "7"
    assert [it.job_status for it in (first, poll, replay)] == [None, "completed", None]
    assert [it.replayed for it in (first, poll, replay)] == [False, False, True]


@on_memory
def test_the_handler_cannot_tailor_its_answer_to_the_first_reader(api, app):
    conditions = {
        "range": "bytes=0-1",
        "if-none-match": '"a"',
        "if-match": '"b"',
        "if-range": '"c"',
    }
    conditions["if-modified-since"] = "Tue, 01 Jan 2030 00:00:00 GMT"
    headers = {**conditions, "accept-encoding": "gzip", "accept": "text/csv"}
    api.get("/reports/7", headers=headers)
    api.post("/reports/7", headers=headers)
    on_get, on_post = (call.headers.keys() & headers.keys() for call in app.calls)
    assert on_get == {"accept"}
    assert on_post == {"accept", *conditions}


@on_memory
def test_the_poll_of_a_head_job_declares_no_length_that_it_lacks(api, app):
    app.reply = Reply(200, b"", [BINARY, ("Content-Length", "9")])
    poll = api.poll(api.request("HEAD", "/reports/7").job_id)
    assert (poll.status, poll.body) == (200, b"")
    assert poll.header("Content-Length") in (None, "0")
