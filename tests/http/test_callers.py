"""Who may start and see a job."""

from base64 import b64decode

import pytest

from longrun import Caller, Limit, api_key_header, bearer_token, single_account
from tests.http.harness import ALICE, ALICE_2, BOB, KEY, TOKENS, on_memory

NO_JOB = "0" * 32


def broken(_):
    raise ConnectionError("the user database is away")


@on_memory
@pytest.mark.parametrize("token", [None, "unknown"])
def test_a_stranger_gets_401_on_job_routes_and_polls(api, app, token):
    for answer in (
        api.post(token=token),
        api.poll(NO_JOB, token=token),
        api.cancel(NO_JOB, token=token),
        api.get("/jobs", token=token),
    ):
        assert answer.error == (401, "unauthorized")
        assert answer.header("WWW-Authenticate") == "Bearer"
    assert app.runs == 0
    assert api.get("/other", token=token).status == 200


@on_memory
def test_the_bearer_scheme_is_read_in_any_case_and_no_other_is(api):
    def status_with(value):
        return api.post(headers={"Authorization": value}).status

    assert status_with(f"bEARER   {ALICE}") == 200
    assert status_with(f"Basic {ALICE}") == status_with(ALICE) == status_with("Bearer") == 401


@on_memory
@pytest.mark.parametrize("identify", [broken, lambda request: "alice", bearer_token(broken)])
def test_an_identify_that_fails_gives_503_and_leaves_other_routes_to_the_app(serve, app, identify):
    api = serve(identify=identify, limits=[Limit("9/minute")])
    assert api.post().error == api.poll(NO_JOB).error == (503, "identity_unavailable")
    assert app.runs == 0
    assert api.get("/other").status == 200


@on_memory
@pytest.mark.parametrize("padding", [0, 600])
def test_the_log_of_a_failed_lookup_lacks_the_credential(serve, caplog, padding):
    api = serve(identify=api_key_header("X-Key", lambda credential: {}[credential]))
    words = " ".join(f"w{number:03}" for number in range(padding))
    api.post(token=None, headers={"Accept": words, "X-Key": r"dom\hunter2"})
    assert "KeyError" in caplog.text
    assert "hunter2" not in caplog.text


@on_memory
def test_the_log_of_a_failed_lookup_lacks_a_decoded_password(serve, caplog):
    def identify(request):
        password = b64decode(request.headers["Authorization"][6:]).decode().partition(":")[2]
        raise LookupError(f"no user with {password}")

    serve(identify=identify).post(headers={"Authorization": "Basic YWw6aHVudGVyMg=="})
    assert "LookupError: no user with ***" in caplog.text


@on_memory
def test_identify_sees_the_request_once_and_only_where_it_is_needed(serve):
    seen = []

    def identify(request):
        seen.append(request)
        return Caller("alice", "session")

    limits = [Limit("9/minute", on="/exports"), Limit("9/hour", per="ip")]
    api = serve(identify=identify, limits=limits)
    api.get("/other")
    api.post("/exports?a=1&b=%C3%A9", headers={"Cookie": 'bad cookie; sid="7"', "X-Team": "red"})
    [request] = seen
    assert (request.method, request.path) == ("POST", "/exports")
    assert request.query == {"a": "1", "b": "é"}
    assert request.headers["X-TEAM"] == "red"
    assert request.cookies == {"sid": "7"}
    assert request.client == "127.0.0.1"
    assert isinstance(request.native, dict)


@on_memory
def test_an_api_key_header_with_a_function_for_its_lookup(serve):
    api = serve(identify=api_key_header("X-API-Key", TOKENS.get))
    assert api.post(headers={"x-api-key": BOB}).status == 200
    assert api.post().header("WWW-Authenticate") == 'ApiKey header="X-API-Key"'


def test_an_accounts_jobs_and_keys_are_open_to_all_its_credentials(api):
    first = api.post(key=KEY)
    assert api.poll(first.job_id, token=ALICE_2).body == first.body
    assert api.post(key=KEY, token=ALICE_2).job_id == first.job_id


def test_another_accounts_job_looks_like_one_that_never_existed(api, app):
    ended = api.post().job_id
    app.hold()
    for job_id in (ended, api.start()):
        for ask in (api.poll, api.outcome, api.cancel):
            theirs, nobodys = ask(job_id, token=BOB), ask(NO_JOB, token=BOB)
            assert theirs.error == (404, "job_not_found")
            assert (theirs.body, theirs.job_status) == (nobodys.body, None)


def test_callers_without_a_credential_have_no_list_and_never_join_without_a_key(serve, app):
    api = serve(identify=single_account())
    app.hold()
    assert api.start(token=None) != api.start(token=None)
    keyed = api.start(token=None, key=KEY)
    assert api.start(token=None, key=KEY) == keyed
    assert api.poll(keyed, token=None).status == 202
    assert api.get("/jobs", token=None).status == 404


@on_memory
def test_other_requests_reach_the_app_untouched(api, app):
    headers = {"Accept-Encoding": "gzip", "Idempotency-Key": "!"}
    for method, path in [("GET", "/exports"), ("POST", "/exports/7"), ("POST", "/jobsite")]:
        answer = api.request(method, path, token=None, headers=headers)
        assert (answer.status, answer.job_id) == (200, None)
        assert app.calls[-1].headers["accept-encoding"] == "gzip"


@on_memory
def test_a_cors_preflight_always_passes_uncounted(serve, app):
    api = serve(limits=[Limit("1/hour")])
    headers = {"Origin": "https://app.test", "Access-Control-Request-Method": "POST"}
    for path in ("/reports/7", "/jobs", "/other"):
        answer = api.request("OPTIONS", path, token=None, headers=headers)
        assert (answer.status, answer.header("X-RateLimit-Limit")) == (200, None)
    assert api.get("/other", token=None).status == 200
