"""Caps on running work: an account's, a pool's and a process's."""

import pytest

from longrun import Capacity, Kind, Limit, Route
from longrun.testing import crash
from tests.http.harness import ALICE_2, BOB, KEY, Reply, on_memory
from tests.support.processes import eventually

ONE = Kind("export", max_running=1)
POOL = Capacity(1, on=["POST /exports", "GET /search"], error="search_busy", retry_after=7)


def test_an_account_runs_at_most_max_running_jobs_of_a_kind(serve, app):
    routes = [Route("POST /exports", ONE), Route("POST /reports", ONE), Route("POST /imports")]
    api = serve(routes=routes)
    app.hold()
    job_id = api.start()
    refusal = api.post("/reports", token=ALICE_2)
    assert (refusal.error, refusal.header("Retry-After")) == ((429, "job_capacity_busy"), "30")
    api.start(token=BOB)
    assert api.poll(api.start("/imports")).json()["kind"] == "POST /imports"
    app.release()
    api.outcome(job_id)
    assert api.post("/reports").status == 200


def test_joins_and_replays_need_no_slot(serve, app):
    api = serve(ONE, limits=[POOL], max_jobs=1, grace=0.01)
    api.post(key=KEY)
    app.hold()
    job_id = api.start(key="key-0002")
    assert api.post(key=KEY).json() == {"run": 1}
    assert api.start(key="key-0002") == api.start() == job_id


def test_a_job_holds_its_pools_slot_past_its_202(serve, app):
    api = serve(limits=[POOL])
    app.hold()
    job_id = api.start()
    for refusal in (api.post(token=BOB, key=KEY), api.get("/search", token=None)):
        assert (refusal.error, refusal.header("Retry-After")) == ((429, "search_busy"), "7")
    assert api.listed(token=BOB) == []
    app.release()
    api.outcome(job_id)
    assert api.post(token=BOB, key=KEY).json() == {"run": 2}


def test_an_ordinary_request_holds_a_slot_until_it_is_answered(serve, app):
    api = serve(limits=[POOL])
    app.hold()
    held = api.later(api.get, "/search")
    app.await_runs(1)
    assert api.post().error == api.get("/search").error == (429, "search_busy")
    app.release()
    assert held.result().job_id is None
    eventually(lambda: api.get("/search").status == 200)


@pytest.mark.parametrize("fault", ["raises", "crashes"])
def test_a_job_that_fails_frees_all_its_slots(serve, app, fault):
    def broken():
        yield b"a"
        raise RuntimeError

    api = serve(ONE, limits=[POOL], max_jobs=1)
    if fault == "raises":
        app.reply = Reply(body=broken())
        assert api.post().status == 500
    else:
        app.hold()
        api.start()
        crash(api.longrun)
    app.reply = None
    app.release()
    assert api.post(key=KEY).status == 200


def test_a_request_that_one_pool_refuses_holds_no_slot_in_another(serve, app):
    pools = [Capacity(1, on=["/a", "/ping"], error="a_busy"), Capacity(1, on=["/a", "/b"])]
    api = serve(limits=pools)
    app.hold()
    api.later(api.get, "/b")
    app.await_runs(1)
    assert api.get("/a").error == (429, "capacity_busy")
    assert api.get("/ping").status == 200


def test_a_process_at_its_bound_is_busy_and_serves_other_routes(serve, app):
    api = serve(max_jobs=2)
    app.hold()
    alices, bobs = api.start(), api.start(token=BOB)
    assert api.post(token=BOB, key=KEY).error == (503, "server_busy")
    assert api.get("/ping").status == 200
    app.release()
    assert api.outcome(alices).status == api.outcome(bobs, token=BOB).status == 200
    assert api.post(token=BOB, key=KEY).json() == {"run": 3}


@on_memory
def test_no_accepted_job_waits_in_a_queue(serve, app):
    api = serve(Kind("export", max_running=60))
    app.hold()
    for number in range(60):
        api.start(json=number)
    app.await_runs(60)
    assert api.get("/ping").status == 200


@on_memory
def test_the_first_refusal_in_the_contracts_order_ends_a_request(serve, app):
    api = serve(ONE, limits=[POOL, Limit("1/hour", per=lambda it: it.query.get("b"), name="b")])
    app.hold()
    api.start("/exports?b=spent", key=KEY)
    assert (
        api.post("/exports?b=spent", token=None, key="two words").error[1] == "Rate limit exceeded"
    )
    assert api.post(token=None, key="two words").error[1] == "unauthorized"
    assert api.post(key="two words").error[1] == "invalid_idempotency_key"
    assert api.post(key=KEY).error[1] == "idempotency_key_reused"
    assert api.post().error[1] == "job_capacity_busy"
    assert api.post(token=BOB).error[1] == "search_busy"
