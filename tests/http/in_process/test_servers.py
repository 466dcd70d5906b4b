"""What depends on the server, the interface or the process's clock."""

import threading

import anyio
import pytest
from freezegun import freeze_time

from longrun import Caller, ConfigError, Limit, Limiter, bearer_token, progress
from longrun.stores import MemoryStore
from tests.http.harness import ALICE, KEY, TOKENS, Reply, on_memory

under_wsgi = pytest.mark.parametrize("stack", ["wsgi"], indirect=True)
under_asgi = pytest.mark.parametrize("stack", ["asyncio", "trio"], indirect=True)


@on_memory
@pytest.mark.parametrize("mount", ["/api", "/caf%C3%A9/v%201"])
def test_under_a_mount_routes_match_and_location_has_the_prefix_once(serve, mount):
    api = serve(limits=[Limit("9/hour", on="POST /exports")])
    accepted = api.post("//exports/", prefer="respond-async", mount=mount)
    assert accepted.header("X-RateLimit-Limit") == "9"
    url = f"{mount}/jobs/{accepted.job_id}"
    assert accepted.header("Location") == accepted.json()["statusUrl"] == url
    assert api.outcome(accepted.job_id, mount=mount).status == 200


@on_memory
def test_no_mount_makes_location_name_another_host(api):
    accepted = api.post(prefer="respond-async", mount="//other.test")
    assert accepted.header("Location") == f"/other.test/jobs/{accepted.job_id}"


@on_memory
def test_a_store_is_never_told_what_a_per_function_chose(serve, clock):
    store = MemoryStore()
    limit = Limit("1/hour", per=lambda it: it.headers["Authorization"], name="by header")
    api = serve(store=store, limits=[limit])
    assert [api.get("/other").status for _ in range(2)] == [200, 429]
    with Limiter(store, clock=clock) as limiter:
        assert limiter.hit(limit, f"Bearer {ALICE}").allowed


@on_memory
def test_headers_are_stored_in_order_but_for_hop_by_hop_ones_and_date(api, app):
    for_one_hop = [("Connection", "X-Hop"), ("X-Hop", "1"), ("Transfer-Encoding", "chunked")]
    own = [("X-B", "2"), ("X-A", "3"), ("X-B", "1")]
    app.reply = Reply(
        headers=[("Content-Type", "text/plain"), *for_one_hop, *own, ("Date", "today")]
    )
    poll = api.poll(api.post().job_id)
    names = [name.lower() for name, _ in poll.headers]
    assert names == [
        "content-type",
        "x-b",
        "x-a",
        "x-b",
        "x-job-id",
        "cache-control",
        "x-job-status",
    ]


@on_memory
def test_an_answer_shorter_than_it_declares_fails_its_job(api, app):
    app.reply = Reply(200, b"short", [("Content-Type", "text/plain"), ("Content-Length", "9")])
    assert api.post().error == (500, "job_failed")


@on_memory
def test_a_handler_that_raises_gives_job_failed_and_its_traceback_is_logged(api, app, caplog):
    async def handler(call):
        raise SystemExit("the ledger is locked")

    app.handler = handler
    answer = api.post()
    assert answer.error == (500, "job_failed")
    assert answer.job_id in caplog.text and "the ledger is locked" in caplog.text


@on_memory
@under_wsgi
@pytest.mark.parametrize(("settings", "seconds"), [({}, 20), ({"wait": 50, "poll_wait": 50}, 50)])
def test_a_server_that_cannot_overlap_requests_waits_less(serve, app, clock, settings, seconds):
    api, server = serve(**settings), {"native": {"wsgi.multithread": False}, "prefer": "wait=70"}
    app.hold()
    held = api.later(api.post, **server)
    clock.sit_out(seconds)
    poll = api.later(api.poll, held.result().job_id, **server)
    clock.sit_out(seconds)
    assert poll.result().header("Preference-Applied") == f"wait={seconds}"


@on_memory
@under_wsgi
def test_the_memory_store_refuses_a_server_with_several_processes(api, app):
    with pytest.raises(ConfigError, match="sqlite"):
        api.post(native={"wsgi.multiprocess": True})
    assert app.runs == 0


@on_memory
@under_asgi
def test_identify_may_be_async_and_a_plain_one_runs_off_the_loop(serve):
    threads = []

    async def lookup(credential):
        threads.append(threading.current_thread())
        return TOKENS.get(credential)

    def plain(request):
        threads.append(threading.current_thread())
        return Caller("alice")

    assert serve(identify=bearer_token(lookup)).post().status == 200
    assert serve(identify=bearer_token(lookup)).post(token="unknown").status == 401
    assert serve(identify=plain).post().status == 200
    assert [it.name.startswith("longrun") for it in threads] == [False, False, True]


@on_memory
@under_asgi
def test_an_identify_that_never_returns_gives_503_at_the_deadline(serve, clock):
    async def identify(request):
        await anyio.sleep_forever()

    api = serve(identify=identify)
    held = api.later(api.post)
    clock.sit_out(90)
    assert held.result().error == (503, "identity_unavailable")


@pytest.mark.parametrize("store_url", ["memory", "sqlite"], indirect=True)
def test_freezegun_moves_expiry_and_refill_and_spares_a_live_job(serve, app):
    async def handler(call):  # It cannot sleep, since freezegun stops an event loop's clock.
        progress()
        if call.is_async:
            await anyio.to_thread.run_sync(app.gate.wait)
        app.gate.wait()
        return Reply()

    app.handler = handler
    with freeze_time("2030-01-01") as time:
        api = serve(clock=None, limits=[Limit("1/minute", on="/ping")])
        job_id = api.post(key=KEY).job_id
        app.hold()
        running = api.start()
        assert [api.get("/ping").status for _ in range(2)] == [200, 429]
        time.tick(3599)
        assert (api.get("/ping").status, api.poll(job_id).status) == (200, 200)
        time.tick(1)
        assert api.poll(job_id).status == 410
        time.tick(86400)
        assert (api.poll(job_id).status, api.poll(running).status) == (404, 202)
        app.release()
        assert not api.post(key=KEY).replayed


@pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)
def test_a_store_holds_no_credential_or_cookie_in_clear(serve, app, tmp_path):
    by_header = Limit("9/hour", per=lambda it: it.headers["Authorization"], name="by header")
    api = serve(limits=[Limit("9/hour"), by_header])
    app.reply = Reply(200, b"the rows", [("Content-Type", "a/b"), ("Set-Cookie", "sid=hunter2")])
    api.post(f"/exports?token={ALICE}", key=KEY)
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"the rows" in stored
    assert ALICE.encode() not in stored and b"hunter2" not in stored
