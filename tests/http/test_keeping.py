"""How long answers and keys last, and how many."""

import pytest

from longrun import Kind, Route
from tests.http.harness import BOB, KEY, Reply, on_memory

EXPIRED = (410, "job_result_expired")
TOO_LARGE = (500, "job_result_too_large")
HOUR = 3600


def kept(api, job_ids, **options):
    return [api.poll(job_id, **options).status == 200 for job_id in job_ids]


@pytest.mark.parametrize(("kind", "keep"), [(None, HOUR), (Kind("a", keep=24 * HOUR), 24 * HOUR)])
def test_an_answer_is_kept_then_remembered_for_a_day_then_forgotten(serve, app, clock, kind, keep):
    api = serve(kind)
    app.hold()
    job_id = api.start(key=KEY)
    clock.advance(100 * HOUR)  # `keep` counts from the end, and a live job survives any jump.
    assert api.poll(job_id).job_status == "running"
    app.release()
    assert api.outcome(job_id).status == 200

    clock.advance(keep - 1)
    assert api.poll(job_id).status == api.post(key=KEY).status == 200
    for step in (1, 24 * HOUR - 1):
        clock.advance(step)
        poll, replay = api.poll(job_id), api.post(key=KEY)
        assert poll.error == replay.error == EXPIRED
        assert (poll.job_status, replay.job_status, replay.job_id) == ("expired", None, job_id)
        assert api.post(key=KEY, body=b"other").status == 409
    clock.advance(1)
    assert api.poll(job_id).error == (404, "job_not_found")
    assert api.post(key=KEY).json() == {"run": 2}


def test_an_expired_answer_gives_its_routes_advice(serve, clock):
    api = serve(routes=[Route("POST /exports", expired_message="See GET /exports.")])
    job_id = api.post().job_id
    clock.advance(HOUR)
    assert api.poll(job_id).json()["message"].endswith("See GET /exports.")


@on_memory
def test_an_account_keeps_500_answers(api):
    job_ids = [api.post().job_id for _ in range(501)]
    assert kept(api, job_ids[:2]) == [False, True]


@pytest.mark.parametrize(("evict", "dropped"), [("lru", 2), ("oldest", 0)])
def test_polls_and_replays_count_as_use_and_a_list_does_not(serve, evict, dropped):
    api = serve(max_finished=3, evict=evict)
    job_ids = [api.post(key=f"key-000{number}").job_id for number in range(3)]
    api.poll(job_ids[0]), api.post(key="key-0001"), api.get("/jobs")
    api.post()
    assert kept(api, job_ids) == [number != dropped for number in range(3)]
    assert api.post(key=f"key-000{dropped}").error == EXPIRED


def test_eviction_spares_running_jobs_and_other_accounts(serve, app):
    async def handler(call):
        return await usual(call) if call.body else Reply()

    usual, app.handler = app.handler, handler
    api = serve(max_finished=1)
    app.hold()
    running, bobs = api.start(body=b"slow"), api.post(token=BOB).job_id
    assert kept(api, [api.post().job_id for _ in range(3)]) == [False, False, True]
    assert (api.poll(running).status, api.poll(bobs, token=BOB).status) == (202, 200)


def test_an_accounts_answers_are_bounded_in_bytes(serve, app):
    api = serve(max_kept_bytes=2500)
    app.reply = Reply(body=b"x" * 1000)
    assert kept(api, [api.post().job_id for _ in range(3)]) == [False, True, True]


@pytest.mark.parametrize("streamed", [False, True])
def test_an_answer_over_the_limit_fails_its_job_for_good(serve, app, streamed):
    api = serve(max_result_bytes=100)
    app.reply = Reply(body=b"x" * 100)
    assert api.post().status == 200
    app.reply = Reply(body=iter([b"x" * 100, b"x", b"x"]) if streamed else b"x" * 101)
    first = api.post(key=KEY)
    assert first.error == api.post(key=KEY).error == TOO_LARGE
    assert (api.poll(first.job_id).job_status, app.runs) == ("failed", 2)


@on_memory
def test_a_request_over_the_limit_starts_nothing(serve, app):
    api = serve(max_request_bytes=100)
    assert (api.post(key=KEY, body=b"x" * 101).error, app.runs) == ((413, "request_too_large"), 0)
    assert api.post(key=KEY, body=b"x" * 100).status == 200
    assert api.post("/other", body=b"x" * 101).status == 200


@on_memory
def test_the_memory_budget_drops_answers_of_the_account_that_holds_most(serve, app):
    api = serve(store="memory://?max_bytes=100000")
    app.reply = Reply(body=b"x" * 20_000)
    bobs = api.post(token=BOB).job_id
    job_ids = [api.post(key=f"key-000{number}").job_id for number in range(6)]
    assert kept(api, job_ids) == [False] * 3 + [True] * 3
    assert kept(api, [bobs], token=BOB) == [True]
    assert api.post(key="key-0000").error == EXPIRED
    app.reply = Reply(body=b"x" * 100_001)
    assert api.post().error == TOO_LARGE
    assert kept(api, [bobs], token=BOB) == [True]


@on_memory
def test_a_flood_of_keys_is_refused_loses_none_and_shuts_nobody_else_out(serve, app, clock):
    api = serve(store="memory://?max_bytes=30000")
    keys = [f"key-{number:04}" for number in range(40)]
    answers = {key: api.post(key=key) for key in keys}
    assert answers[keys[-1]].error == (503, "server_busy")
    accepted = [key for key in keys if answers[key].status == 200]
    assert all(api.post(key=key).replayed for key in accepted)
    assert app.runs == len(accepted) > 5
    assert api.post(key=KEY, token=BOB).status == 200
    clock.advance(25 * HOUR)
    assert api.post(key=keys[-1]).status == 200


@on_memory
def test_keyless_records_go_early_so_keyless_work_is_never_refused(serve):
    api = serve(store="memory://?max_bytes=20000")
    answers = [api.post() for _ in range(40)]
    assert {it.status for it in answers} == {200}
    assert api.poll(answers[0].job_id).status == 404
