"""Keys, and which requests are the same."""

import threading
from collections import Counter

import pytest

from longrun import Kind, Route
from tests.http.harness import ALICE_2, BOB, KEY, Reply, on_memory
from tests.support.processes import eventually

REUSED = (409, "idempotency_key_reused")
JSON = {"Content-Type": "application/json"}


def at_once(api, requests):
    """Futures for posts, each given by its options, that all set off together."""
    line = threading.Barrier(len(requests))

    def post(options):
        line.wait()
        return api.post(**options)

    return [api.later(post, options) for options in requests]


def upload(boundary, content):
    body = f'--{boundary}\r\nContent-Disposition: form-data; name="f"\r\n\r\n{content}\r\n'
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    return {"body": f"{body}--{boundary}--\r\n".encode(), "headers": headers}


@on_memory
def test_a_malformed_key_starts_nothing(api, app):
    for key in ("", "a" * 256, "with space", '"half-quoted', "caf\xe9-0001"):
        assert api.post(key=key).error == (400, "invalid_idempotency_key")
    assert (
        api.post(headers=[("Idempotency-Key", KEY), ("Idempotency-Key", "key-0002")]).status == 400
    )
    assert app.runs == 0


@on_memory
def test_a_key_may_be_quoted_and_its_case_counts(api):
    api.post(key=KEY)
    assert api.post(key=f'"{KEY}"').replayed
    assert not api.post(key=KEY.upper()).replayed


@on_memory
def test_a_route_may_require_a_key(serve, app):
    api = serve(routes=[Route("POST /exports", require_key=True)])
    assert (api.post().error, app.runs) == ((400, "invalid_idempotency_key"), 0)
    assert api.post(key=KEY).status == 200


def test_a_repeat_joins_the_running_job_with_a_wait_of_its_own(api, app, clock):
    app.hold()
    job_id = api.start(key=KEY)
    brief, patient = (api.later(api.post, key=KEY, prefer=f"wait={it}") for it in (10, 20))
    clock.await_wait(20)
    clock.sit_out(10)
    assert (brief.result().status, brief.result().job_id) == (202, job_id)
    app.release()
    assert (patient.result().json(), patient.result().job_status) == ({"run": 1}, None)
    assert brief.result().replayed and patient.result().replayed


def test_fifty_identical_requests_at_once_make_one_run(api, app):
    answers = [it.result() for it in at_once(api, [{"key": KEY}] * 50)]
    assert len({(it.status, it.job_id, it.body) for it in answers}) == 1
    assert (app.runs, sum(it.replayed for it in answers)) == (1, 49)


def test_of_fifty_different_requests_three_run_and_the_other_keys_stay_free(serve, app):
    api = serve(Kind("export", max_running=3))
    app.hold()
    keys = [f"key-{number:04}" for number in range(50)]
    sent = at_once(api, [{"key": key, "json": key} for key in keys])
    eventually(lambda: sum(it.done() for it in sent) == 47, timeout=60)
    app.release()
    assert Counter(it.result().status for it in sent) == {200: 3, 429: 47}
    for key, first in zip(keys, sent, strict=True):
        retry = api.post(key=key, json=key)
        assert (retry.status, retry.replayed) == (200, first.result().status == 200)
    assert app.runs == 50


def test_two_accounts_with_the_same_key_get_a_run_each(api):
    for _ in range(2):
        assert api.post(key=KEY).json() == {"run": 1}
        assert api.post(key=KEY, token=BOB).json() == {"run": 2}


def test_any_other_use_of_a_key_is_refused_and_harms_nothing(api, app):
    request = {"method": "POST", "target": "/reports/7?a=1&a=2", "key": KEY, "body": b"[1]"}
    changes = [
        {"method": "PUT"},
        {"target": "/exports?a=1&a=2"},
        {"target": "/reports/8?a=1&a=2"},
        {"target": "/reports/7?a=2&a=1"},
        {"body": b"[2]"},
        {"headers": {"Host": "other.test"}},
        {"headers": {"Accept": "text/csv"}},
        {"headers": JSON},
    ]
    app.hold()
    job_id = api.request(**request, prefer="respond-async").job_id
    for _ in ("running", "ended"):
        for change in changes:
            assert api.request(**request | change).error == REUSED, change
        app.release()
        assert api.request(**request).job_id == job_id
    assert app.runs == 1


@on_memory
def test_spelling_makes_no_difference(api):
    api.post("/exports?a=1&b=x+y", key=KEY, body=b'{"a":1.50,"b":"\\u00e9"}', headers=JSON)
    headers = {"Content-Type": "Application/JSON; charset=utf-8", "Host": "API.test:443"}
    body = '{ "b": "é",\n "a": 15e-1 }'.encode()
    assert api.post("/exports?b=x%20y&a=1", key=KEY, body=body, headers=headers).replayed


@on_memory
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (b"9007199254740993", b"9007199254740992"),
        (b"0.10000000000000000001", b"0.1"),
        (b'{"a": 1', b'{"a":1'),
    ],
)
def test_numbers_are_not_rounded_and_broken_json_compares_as_bytes(api, first, second):
    api.post(key=KEY, body=first, headers=JSON)
    assert api.post(key=KEY, body=first, headers=JSON).replayed
    assert api.post(key=KEY, body=second, headers=JSON).error == REUSED


@on_memory
@pytest.mark.parametrize("size", [10, 1_500_000])
def test_an_upload_is_the_same_under_another_boundary(api, size):
    api.post(key=KEY, **upload("first", "a" * size + "a"))
    assert api.post(key=KEY, **upload("the-second", "a" * size + "a")).replayed
    assert api.post(key=KEY, **upload("first", "a" * size + "b")).error == REUSED


@on_memory
def test_vary_names_the_headers_that_count(serve):
    api = serve(routes=[Route("POST /exports", vary=["X-Tenant"])])
    api.post(key=KEY, headers={"X-Tenant": "a"})
    assert api.post(key=KEY, headers={"X-Tenant": "a", "Accept": "text/csv"}).replayed
    assert api.post(key=KEY, headers={"X-Tenant": "b"}).error == REUSED


def test_only_answers_that_say_not_now_free_a_key(api, app):
    for status in (200, 400, 401, 402, 403, 404, 409, 429, 500, 502, 503):
        app.reply = Reply.json(status)
        first, retry = (api.post(key=f"key-0{status}") for _ in range(2))
        assert retry.replayed == (status not in (401, 403, 409, 429, 503)), status
        assert api.poll(first.job_id).status == status


@on_memory
def test_a_route_says_what_else_frees_a_key(serve, app, caplog):
    def frees_key(answer):
        assert answer.headers["CONTENT-TYPE"] == "application/json"
        return answer.status == 402 and answer.json()["error"] == "insufficient_credits"

    api = serve(routes=[Route("POST /exports", frees_key=frees_key)])
    app.reply = Reply.json(402, error="insufficient_credits")
    assert not any(api.post(key=KEY).replayed for _ in range(2))
    app.reply = Reply(402, b"not JSON")
    assert [api.post(key=KEY).replayed for _ in range(2)] == [False, True]
    assert "frees_key failed" in caplog.text


@on_memory
@pytest.mark.parametrize(
    ("status", "location", "frees"),
    [
        (307, "/reports/7?a=1", True),
        (308, "https://API.test:8443/reports/7?a=1", True),
        (301, "http://public.test/reports/7?a=1", True),
        (302, "../7?a=1", True),
        (307, "https://files.test/reports/7?a=1", False),
        (307, "/reports/7?a=2", False),
        (307, "/reports/8?a=1", False),
        (307, "/reports/7/?a=1", False),
        (303, "/reports/7?a=1", False),
    ],
)
def test_a_redirect_that_only_moves_slashes_frees_a_key(api, app, status, location, frees):
    request = {"key": KEY, "headers": {"X-Forwarded-Host": "public.test"}}
    app.reply = Reply(status, b"", [("Content-Type", "text/plain"), ("Location", location)])
    assert api.post("/reports/7/?a=1", **request).status == status
    app.reply = None
    assert api.post("/reports/7?a=1", **request).status == (200 if frees else status)


def test_a_keyless_request_joins_only_its_credentials_running_twin(api, app):
    app.hold()
    job_id = api.start(body=b"a")
    joined = api.post(body=b"a", prefer="wait=0")
    assert (joined.job_id, joined.replayed) == (job_id, True)
    others = [api.start(body=b"b"), api.start(body=b"a", token=ALICE_2)]
    assert len({job_id, *others}) == 3
    app.release()
    api.outcome(job_id)
    assert not api.post(body=b"a").replayed


def test_a_new_key_always_means_new_work(api, app):
    app.hold()
    assert len({api.start(), api.start(key=KEY), api.start(key="key-0002")}) == 3
