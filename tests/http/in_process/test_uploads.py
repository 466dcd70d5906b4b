"""Bodies that come in pieces, slowly, or not to their end."""

import random
import threading
import tracemalloc
from itertools import repeat

import pytest

from tests.http.harness import KEY, on_memory

pytestmark = on_memory


def test_a_body_in_pieces_reaches_the_handler_whole_and_is_the_same_request(api, app):
    pieces = [random.Random(size).randbytes(size) for size in (1, 70_000, 1_500_000, 3)]
    api.post(key=KEY, pieces=pieces)
    assert api.post(key=KEY, body=b"".join(pieces)).replayed
    assert [call.body for call in app.calls] == [b"".join(pieces)]


def test_an_upload_that_is_cut_short_runs_nothing_and_leaves_its_key_free(api, app):
    def hangs_up():
        yield b"half"
        raise EOFError

    assert api.post(key=KEY, pieces=hangs_up()).error == (400, "incomplete_body")
    short = api.post(key=KEY, pieces=[b"half"], headers={"Content-Length": "8"})
    assert short.error == (400, "incomplete_body")
    assert api.post(key=KEY, body=b"all of it").json() == {"run": 1}


def test_an_upload_still_arriving_at_the_deadline_gets_408(api, app, clock):
    def trickle():
        for _ in range(100):
            clock.advance(30)
            yield b"x"

    assert (api.post(key=KEY, pieces=trickle()).error, app.runs) == ((408, "request_timeout"), 0)
    assert clock.waits.now() == 90


@pytest.mark.parametrize("stack", ["asyncio", "trio"], indirect=True)
def test_an_upload_that_stalls_gets_408_under_asgi(api, clock):
    resume = threading.Event()
    held = api.later(api.post, pieces=iter(lambda: resume.wait(60) and b"", b""))
    clock.sit_out(90)
    assert held.result().error == (408, "request_timeout")
    resume.set()


def test_the_upload_counts_toward_the_wait(api, app, clock):
    uploaded = threading.Event()

    def slowly():
        yield b"x"
        clock.advance(50)
        uploaded.set()

    app.hold()
    held = api.later(api.post, pieces=slowly())
    assert uploaded.wait(30)
    clock.sit_out(25)
    assert held.result().status == 202


def test_a_declared_length_over_32_mib_is_refused_unread(api):
    pieces = iter([b"unread"])
    refusal = api.post(pieces=pieces, headers={"Content-Length": str((32 << 20) + 1)})
    assert (refusal.error, list(pieces)) == ((413, "request_too_large"), [b"unread"])


def test_a_length_is_read_by_its_value_however_many_zeros_lead_it(serve):
    headers = {"Content-Length": "0" * 40 + "101"}
    assert serve(max_request_bytes=100).post(pieces=[b"x"], headers=headers).status == 413


def test_an_endless_body_is_refused_at_the_limit(serve):
    assert serve(max_request_bytes=5000).post(pieces=repeat(b"x" * 1000)).status == 413


def test_a_large_body_is_never_whole_in_memory(api):
    api.post(key=KEY)  # So the upload is read and compared, and no handler loads it.
    tracemalloc.start()
    try:
        assert api.post(key=KEY, pieces=(bytes(1 << 19) for _ in range(64))).status == 409
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 << 20


def test_a_body_that_finds_no_room_on_disk_gets_503(api, app, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    assert (api.post(body=b"x" * (2 << 20)).error, app.runs) == ((503, "server_busy"), 0)
