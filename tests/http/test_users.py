"""Callers who share an account and not their rights."""

import pytest

from longrun import Caller, Kind, Limit, bearer_token, single_account
from tests.http.harness import KEY, on_memory

NOT_FOUND = (404, "job_not_found")


def member_of(token):
    """A token is `account.user.device`."""
    account, user, _ = token.split(".")
    return Caller(account, token, user=user)


def by_member(request):
    return member_of(request.headers["Authorization"].removeprefix("Bearer "))


ADMIN, ADMINS_PHONE, VIEWER = "acme.admin.desk", "acme.admin.phone", "acme.viewer.desk"
OF_GATEWAYS = ["X-Amzn-Oidc-Identity", "X-Ssl-Client-Dn", "X-Consumer-Id", "X-Client-Id"]


@on_memory
@pytest.mark.parametrize(
    "header", ["Authorization", "X-API-Key", "Api-Key", "Cookie", *OF_GATEWAYS]
)
def test_under_the_apps_own_login_somebody_elses_key_gives_nothing_away(serve, app, header):
    api = serve(identify=single_account())

    def post(value):
        return api.post(
            token=None, key=KEY, prefer="wait=0", headers={header: value} if value else {}
        )

    app.hold()
    job_id = post("login=admin").job_id
    for _ in ("running", "ended"):
        for refusal in (post(None), post("login=viewer")):
            assert (refusal.status, refusal.job_id) == (409, None)
            assert refusal.error == (409, "idempotency_key_reused")
            assert job_id not in str(refusal)
        assert post("login=admin").job_id == job_id
        app.release()
        api.outcome(job_id, token=None, headers={header: "login=admin"})
    assert app.runs == 1


@on_memory
def test_cookies_that_are_no_login_make_no_difference_to_a_key(serve):
    api = serve(identify=single_account())

    def post(cookies):
        return api.post(token=None, key=KEY, headers={"Cookie": cookies})

    post("session=admin; theme=dark")
    for name in ("AWSALB", "__cf_bm", "_ga", "_ga_X1Y2", "csrftoken", "XSRF-TOKEN", "messages"):
        assert post(f"{name}=new; session=admin; theme=dark").replayed, name


def test_a_key_is_its_users_on_any_of_their_credentials(serve):
    api = serve(identify=by_member)
    for _ in range(2):
        assert api.post(key=KEY, token=ADMIN).json() == {"run": 1}
        assert api.post(key=KEY, token=VIEWER).json() == {"run": 2}
        assert api.post(key=KEY, token="rival.admin.desk").json() == {"run": 3}
        assert api.post(key=KEY, token=ADMINS_PHONE).json() == {"run": 1}


def test_only_its_user_can_poll_cancel_or_list_a_job(serve, app):
    api = serve(Kind("export", cancellable=True), identify=by_member)
    ended = api.post(token=ADMIN).job_id
    app.hold()
    running, viewers = api.start(token=ADMINS_PHONE), api.start(token=VIEWER)
    for job_id in (ended, running):
        for ask in (api.poll, api.outcome, api.cancel):
            assert ask(job_id, token=VIEWER).error == NOT_FOUND
    assert api.listed(token=ADMIN) == api.listed(token=ADMINS_PHONE) == [running, ended]
    assert api.listed(token=VIEWER) == [viewers]
    assert api.cancel(ended, token=ADMINS_PHONE).json() == {"run": 1}
    app.release()
    assert api.outcome(running, token=ADMIN).job_status == "completed"


def test_an_accounts_users_share_its_cap_its_kept_answers_and_its_limits(serve, app):
    limits = [Limit("1/hour", per="account", on="/other")]
    api = serve(Kind("export", max_running=1), identify=by_member, limits=limits, max_finished=1)
    assert [api.get("/other", token=it).status for it in (ADMIN, VIEWER)] == [200, 429]
    app.hold()
    job_id = api.start(token=ADMIN)
    assert api.post(token=VIEWER).error == (429, "job_capacity_busy")
    app.release()
    assert api.outcome(job_id, token=ADMIN).status == api.post(token=VIEWER).status == 200
    assert api.poll(job_id, token=ADMIN).error == (410, "job_result_expired")


@on_memory
def test_the_user_is_the_credential_unless_one_is_given(serve, app):
    def without_credential(request):
        return Caller("acme", user=request.headers["Authorization"].split(".")[1])

    def admitted(api):
        return [api.get("/other", token=it).status == 200 for it in (ADMIN, ADMINS_PHONE, VIEWER)]

    limits = [Limit("1/hour", on="/other")]
    api = serve(identify=without_credential, limits=limits)
    app.hold()
    job_id = api.start(token=ADMIN)
    assert api.start(token=ADMIN) == job_id != api.start(token=VIEWER)
    assert api.listed(token=ADMINS_PHONE) == [job_id]
    app.release()
    assert admitted(api) == [True, False, True]
    assert admitted(serve(identify=by_member, limits=limits)) == [True, True, True]


@on_memory
def test_a_lookup_may_give_a_caller(serve):
    api = serve(identify=bearer_token(member_of))
    job_id = api.post(token=ADMIN).job_id
    assert api.poll(job_id, token=ADMINS_PHONE).status == 200
    assert api.poll(job_id, token=VIEWER).error == NOT_FOUND
