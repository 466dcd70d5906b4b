"""What one account may take."""

from itertools import count

import pytest

from longrun import Kind, Limit, Route, bearer_token
from tests.http.harness import KEY, on_memory


def start_until_refused(api, **options):
    """The ids of the jobs that started, and the refusal."""
    job_ids = []
    for number in count():
        answer = api.post(json=number, prefer="respond-async", **options)
        if answer.status != 202:
            break
        job_ids.append(answer.job_id)
    return job_ids, answer


@on_memory
@pytest.mark.parametrize("kind", [None, Kind("export")], ids=["no kind", "plain kind"])
def test_an_account_runs_ten_jobs_of_a_kind_unless_told_otherwise(serve, app, kind):
    api = serve(routes=[Route("POST /exports", kind)])
    app.hold()
    job_ids, refusal = start_until_refused(api)
    assert (len(job_ids), refusal.error) == (10, (429, "job_capacity_busy"))


def test_an_account_starts_a_job_only_while_it_runs_fewer_than_are_free(serve, app):
    accounts = ["first", "second", "third", "fourth", "fifth"]
    api = serve(max_jobs=8, identify=bearer_token({it: it for it in accounts}))
    app.hold()
    started = [start_until_refused(api, token=it) for it in accounts]
    assert [len(job_ids) for job_ids, _ in started] == [4, 2, 1, 1, 0]
    assert {refusal.error for _, refusal in started} == {(503, "server_busy")}
    assert api.start(token="first", json=0) == started[0][0][0]  # A repeat needs no share.
    assert api.post(token="first", key=KEY).status == 503

    app.release()
    for account, (job_ids, _) in zip(accounts, started, strict=True):
        for job_id in job_ids:
            api.outcome(job_id, token=account)
    assert api.post(token="first", key=KEY).json() == {"run": 9}


def test_each_of_a_limits_several_rates_holds(serve, clock):
    api = serve(limits=[Limit("2/second; 3/hour")])
    answers = [api.get("/other") for _ in range(3)]
    clock.advance(1)
    answers += [api.get("/other") for _ in range(2)]
    assert [it.status for it in answers] == [200, 200, 429, 200, 429]
    assert [answers[at].header("Retry-After") for at in (2, 4)] == ["1", "1199"]
