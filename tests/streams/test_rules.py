"""What readers see, on both adapters and each store. `here` runs the job, and `there` does not."""

import json
import random

import pytest

from longrun import Kind
from longrun.core.outcome import PIECE_BYTES
from longrun.engine import publisher
from longrun.testing import crash
from tests.http.harness import ALICE_2, BOB, KEY, on_memory
from tests.streams.reading import parse, read
from tests.streams.stacks import NDJSON, SSE
from tests.support.processes import eventually

A, B, C = (b"data: %b\n\n" % it for it in (b"a", b"b", b"c"))
NOT_FOUND = (404, "event_not_found")
also_on_trio = pytest.mark.parametrize("stack", ["wsgi", "asyncio", "trio"], indirect=True)


def error_of(reading):
    last = parse(reading.ended().body)[-1]
    assert last.event == "error" and json.loads(last.data)["jobId"] == reading.job_id
    return json.loads(last.data)["error"]


@also_on_trio
def test_every_reader_gets_the_same_events_as_they_are_made(here, there, script):
    first = here.open(key=KEY).begun()
    assert (first.status, first.job_status, first.header("X-Accel-Buffering")) == (200, None, "no")
    script.send(A, b"data: ")
    first.events(1)
    repeats = [here.open(key=KEY), there.open(key=KEY, token=ALICE_2)]
    polls = [it.poll(first.job_id, accept=SSE) for it in (here, there)]
    readers = [first, *repeats, *polls]
    assert all(it.events(1) == first.events(1) for it in readers)
    assert all(it.replayed for it in repeats) and {it.job_status for it in polls} == {"running"}
    for other in ({}, {"accept": "*/*"}, {"accept": NDJSON}, {"accept": f"{SSE};q=0"}):
        assert there.poll(first.job_id, **other).ended().status == 202
    assert there.open(key=KEY, prefer="respond-async").ended().status == 202

    script.send(b"b\n\n")
    assert all(it.events(2) for it in readers)
    script.send(C, None)
    assert all(it.ended().body == first.ended().body for it in readers)
    stored = there.poll(first.job_id).ended()
    assert (stored.job_status, stored.body, script.runs) == ("completed", first.body, 1)
    assert first.data == ["a", "b", "c"]
    assert there.poll(first.job_id, range="bytes=3-").ended().body == first.body[3:]


def test_a_browser_comes_back_after_any_event_and_is_told_when_to_stop(here, there, script):
    first = here.open("GET /chat").until(lambda it: it.body)
    opening = read(first.body)[1]
    assert first.body == f"id: {opening}\n\n".encode() and first.job_id in opening
    script.send(b"id: 7\ndata: a\n\n", B)
    ids = [opening, *(it.id for it in first.events(2))]
    first.has_left = True
    back = [there.open("GET /chat", after=it).begun() for it in ids]
    script.send(C, b": bye\n\n", None)
    rests = [["a", "b", "c"], ["b", "c"], ["c"]]
    assert [it.ended().data for it in back] == rests
    assert [there.open("GET /chat", after=it).ended().data for it in ids] == rests
    last = there.open("GET /chat", after=back[0].events(3)[-1].id).ended()
    assert (last.status, last.job_id, script.runs) == (204, first.job_id, 1)


def test_a_handlers_own_ids_stay_and_lead_back(here, there, script):
    first = here.open(key=KEY)
    script.send(own := b"id: one\r\ndata: a\r\n\r\n", B, b"data: c\rid: two\r\r")
    events = first.events(3)
    assert first.body.startswith(own) and events[1].id not in ("", "one")
    back = [there.open(key=KEY, after="one"), there.poll(first.job_id, after="two").begun()]
    script.send(b"id: three\ndata: d\n\n", None)
    assert [it.ended().data for it in back] == [["b", "c", "d"], ["d"]]
    assert there.open(key=KEY, after="three").ended().status == 204
    assert there.open(key=KEY, after="four").ended().error == NOT_FOUND


def test_an_id_that_is_unknown_or_anothers_starts_nothing(here, there, script):
    first = here.open(key=KEY)
    script.send(A)
    [event] = first.events(1)
    refused = [
        there.open(after=event.id, token=BOB),
        there.open(after=event.id, token=BOB, key=KEY),
        there.open(after=event.id, key="another-key"),
        there.open("POST /other", after=event.id),
        there.open("GET /chat", after="1"),
        there.open("GET /chat", after=event.id.replace("-", "-1", 1)),
        there.open(after="1", key="another-key"),
    ]
    assert [it.ended().error for it in refused] == [NOT_FOUND] * len(refused)
    assert script.runs == 1


@on_memory
def test_without_a_key_a_handlers_id_leads_to_no_later_run(here, there, script):
    first = here.open().begun()
    script.send(b"id: 1\ndata: first\n\n", None)
    first.ended()
    later = here.open().begun()
    script.send(b"id: 1\ndata: later\n\n", B)
    later.events(2)
    back = there.open(after="1").begun()
    assert (back.status, json.loads(back.ended().body)["error"]) == NOT_FOUND


@on_memory
def test_one_accounts_streams_get_half_the_memory_store(serve, script):
    worker = serve(store="memory://?max_bytes=200000")
    piece = b"data: %b\n\n" % (b"x" * 60_000)
    first = worker.open(key=KEY).begun()
    script.send(piece, piece)
    eventually(lambda: script.send(A) or first.ending, every=0.02)  # A thread stops at a piece.
    assert error_of(first) == "job_result_too_large"


def test_an_unknown_id_is_refused_while_the_job_runs(here, there, script):
    first = here.open(key=KEY).begun()
    refused = [it.poll(first.job_id, after="never") for it in (here, there)]
    eventually(lambda: script.send(A) or all(it.ending for it in refused))
    assert [it.status for it in refused] == [404, 404]


def test_a_reader_that_is_ahead_of_the_store_resumes_elsewhere(here, there, script, monkeypatch):
    monkeypatch.setattr(publisher, "_BEAT", 0.3)
    first = here.open(key=KEY)
    script.send(A, b"id: own\ndata: b\n\n")
    back = [there.open(key=KEY, after=it.id) for it in first.events(2)]
    script.send(C)
    assert [[event.data for event in it.events(2 - at)] for at, it in enumerate(back)] == [
        ["b", "c"],
        ["c"],
    ]


def test_a_reconnect_to_a_running_stream_does_not_set_its_cookies_again(here, script):
    script.headers = [("content-type", SSE), ("set-cookie", "flash=saved")]
    first = here.open(key=KEY)
    script.send(A)
    back = here.open(key=KEY, after=first.events(1)[0].id).begun()
    assert (first.header("set-cookie"), back.header("set-cookie")) == ("flash=saved", None)


def test_those_who_come_before_the_stream_begins_get_it(here, there, script):
    script.may_begin.clear()
    accepted = here.open(key=KEY, prefer="respond-async").ended()
    early = [it.open(key=KEY) for it in (here, there)] + [there.poll(accepted.job_id, accept=SSE)]
    assert there.poll(accepted.job_id, accept=f"application/json, {SSE}").ended().status == 202
    script.may_begin.set()
    script.send(A)
    assert accepted.status == 202 and all(it.events(1) for it in early)


@also_on_trio
def test_a_stream_of_several_pages_outruns_a_stalled_reader(here, there, script):
    script.headers = [("content-type", NDJSON)]
    stalled = here.open(key=KEY).begun()
    stalled.is_stalled = True
    live, chance, sent = there.open(key=KEY).begun(), random.Random(1), b""
    for size in (10, PIECE_BYTES - 10, 5, 7, 3 * PIECE_BYTES, 1, PIECE_BYTES // 2, PIECE_BYTES):
        script.send(piece := chance.randbytes(size))
        sent += piece
        live.until(lambda it, sent=sent: len(it.body) == len(sent))
    late = there.open(key=KEY).until(lambda it: len(it.body) == len(sent))
    script.send(b"end", None)
    assert live.ended().body == late.ended().body == sent + b"end"
    assert there.poll(live.job_id).ended().body == sent + b"end"
    stalled.is_stalled = False
    assert stalled.ended().body == sent + b"end"


@on_memory
def test_a_quiet_stream_gets_a_comment_line_between_events(here, there, script, clock):
    readers = [here.open(key=KEY).begun(), there.open(key=KEY)]
    script.send(A, b": ping\r\n\r\n", b"data: half")
    before = [it.until(lambda it: it.body.endswith(b": ping\r\n")).body for it in readers]
    clock.await_wait(15, count=2)
    clock.advance(14.9)
    assert [it.body for it in readers] == before
    clock.advance(0.1)
    for reader in readers:
        reader.until(lambda it: it.body == before[0] + b":\n")
    script.send(b"\n\n", None)
    assert [it.ended().data for it in readers] == [["a", "half"]] * 2


def test_a_broken_event_stream_ends_with_an_error_and_then_204(here, there, script):
    first = here.open(key=KEY).begun()
    other = there.open(key=KEY).begun()
    script.send(A, B, b"data: half", RuntimeError("secret"))
    assert error_of(first) == "job_failed" and first.data[:2] == ["a", "b"]
    assert first.body == other.ended().body == there.open(key=KEY).ended().body
    assert b"secret" not in first.body and b"half" not in first.body
    a, _, error = first.events(3)
    assert there.open(after=a.id).ended().data == first.data[1:]
    assert there.open(after=error.id).ended().status == 204
    polled = there.poll(first.job_id).ended()
    assert (polled.error, polled.job_status) == ((500, "job_failed"), "failed")


@pytest.mark.parametrize("kind", [NDJSON, "application/jsonl"])
def test_any_other_broken_stream_is_cut_off(here, there, script, kind):
    script.headers = [("content-type", kind)]
    readers = [here.open(key=KEY).begun(), there.open(key=KEY).begun()]
    script.send(b"1\n", RuntimeError())
    assert [it.ended("cut").body for it in readers] == [b"1\n"] * 2
    assert there.open(key=KEY).ended().error == (500, "job_failed")


def test_a_killed_workers_stream_ends_as_interrupted(serve, there, script):
    here = serve()
    first = here.open("GET /chat").begun()
    script.send(A)
    other = there.poll(first.job_id, accept=SSE)
    [a] = other.events(1)
    crash(here.longrun)
    back = there.open("GET /chat", after=a.id)
    assert error_of(back) == "job_interrupted" and len(back.data) == 1
    assert there.poll(first.job_id, accept=SSE).ended().data == ["a", *back.data]


@on_memory
@pytest.mark.parametrize("error", ["job_cancelled", "job_timed_out", "job_result_too_large"])
@also_on_trio
def test_a_stream_is_stopped_as_any_job(serve, script, clock, error):
    here = serve(Kind("chat", cancellable=True, timeout=10, max_running=1), max_result_bytes=10_000)
    first = here.open().begun()
    assert here.open("POST /other").ended().status == 429
    if error == "job_cancelled":
        here.open(f"DELETE /jobs/{first.job_id}", accept=SSE).ended()
    elif error == "job_timed_out":
        clock.advance(10)
    script.send(b"x" * 10_001 if error == "job_result_too_large" else A)
    assert error_of(first) == here.poll(first.job_id).ended().json()["error"] == error


def test_shutdown_lets_go_of_the_readers_of_other_workers_jobs(here, there, script):
    first = here.open(key=KEY).begun()
    other = there.open(key=KEY).begun()
    there.longrun._engine._shutdown.begin_to_stop()
    other.ended("cut")
    script.send(A, None)
    assert first.ended().data == ["a"]


@on_memory
@pytest.mark.parametrize(
    ("status", "headers"),
    [(500, []), (200, [("content-encoding", "gzip")])],
    ids=["error", "encoded"],
)
def test_some_answers_of_that_type_are_no_streams(here, script, status, headers):
    script.status, script.headers = status, script.headers + headers
    script.send(A, None)
    assert here.open().ended().body == A


@on_memory
def test_a_declared_length_gives_way_to_the_ids(here, script):
    script.headers.append(("content-length", str(len(A))))
    script.send(A, None)
    for answer in (here.open(key=KEY).ended(), here.open(key=KEY).ended()):
        assert answer.events(1)[0].id and answer.header("Content-Length") is None


@on_memory
@pytest.mark.parametrize("stack", ["wsgi"], indirect=True)
def test_readers_leave_a_wsgi_server_its_threads(here, script, clock):
    first = here.open(key=KEY).begun()
    blocking = here.open(key=KEY, native={"wsgi.multithread": False}).begun()
    clock.await_wait(20)
    *usual, ninth = [here.open(key=KEY).begun() for _ in range(8)]
    clock.sit_out(1)
    eventually(lambda: any(it.ending for it in (*usual, ninth)))
    clock.advance(19)
    blocking.ended("cut")
    assert [it.ending for it in (first, *usual, ninth)].count(None) == 8


@pytest.mark.parametrize("how", ["killed", "stopped"])
def test_a_job_whose_stream_has_begun_is_not_resumed(serve, script, how):
    settings = {"kind": Kind("chat", resumable=True), "secret": "s" * 32, "lease": 0.6}
    here, there = serve(**settings), serve(**settings)
    first = here.open(key=KEY).begun()
    script.send(A)
    first.events(1)
    other = there.open(key=KEY)
    if how == "killed":
        other.events(1)
        crash(here.longrun)
    else:
        here.longrun.close()
    assert error_of(other) == "job_interrupted" and other.data[:-1] == ["a"]
    assert there.open(key=KEY).ended().body == other.body
    assert there.poll(first.job_id).ended().error == (500, "job_interrupted")
    assert script.runs == 1
