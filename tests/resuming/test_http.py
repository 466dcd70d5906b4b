"""Resuming through both adapters, with no framework."""

from functools import partial

import pytest

from longrun import (
    Caller,
    Capacity,
    ConfigError,
    Kind,
    Limit,
    Longrun,
    astep,
    bearer_token,
    current_job,
    step,
)
from longrun.core.outcome import Blob
from longrun.http.sealing import Seal, WrongSecret
from longrun.runtime.threads import THREADS, run_blocking
from longrun.testing import crash, crash_at
from tests.http.harness.api import ALICE, ALICE_2, KEY, TOKENS, Api, on_memory
from tests.http.harness.app import Reply
from tests.http.harness.fixtures import app, serve
from tests.http.harness.stacks import asgi_stack, wsgi_stack
from tests.support.processes import eventually

__all__ = ["app", "serve"]

EXPORT = Kind("export", resumable=True)
SECRET, NEWER = "a secret that is long enough", "the one that takes its place"
STACKS = {
    "wsgi": wsgi_stack,
    "asyncio": partial(asgi_stack, "asyncio"),
    "trio": partial(asgi_stack, "trio"),
}


@pytest.fixture(params=STACKS)
def stack(request):
    return STACKS[request.param]


async def take(call, *arguments, **options):
    return await astep(*arguments, **options) if call.is_async else step(*arguments, **options)


@pytest.fixture
def export(app, work):
    """Charges, waits for the app's gate, and answers."""

    async def handler(call):
        await take(call, "charge", work, "charge")
        work("charged")
        await call.until(app.gate)
        await take(call, "last", work, "last")
        return app.reply or Reply.json(200, attempt=current_job().attempt)

    app.handler = handler
    return handler


def test_the_same_request_goes_through_the_app_again_and_meets_no_limit(serve, app, export, work):
    limits = [Limit("2/hour", on="POST /exports"), Capacity(1, on="POST /exports")]
    api, body = serve(EXPORT, secret=SECRET, limits=limits), bytes(range(256)) * 9000
    with crash_at(api.longrun, "last"):
        answer = api.post("/exports?a=%C3%BC", key=KEY, body=body, headers={"X-Own": "\xfc"})
    assert (answer.status, answer.json()) == (200, {"attempt": 2})
    assert app.calls[0] == app.calls[1] and app.calls[1].body == body
    assert api.post("/exports?a=%C3%BC", key=KEY, body=body).json() == {"attempt": 2}
    assert work.ran == {"charge": 1, "charged": 2, "last": 1}


@on_memory
@pytest.mark.parametrize("status", [401, 409, 503])
def test_once_a_step_has_begun_no_answer_frees_the_key(serve, app, export, status):
    api, app.reply = serve(EXPORT, secret=SECRET), Reply(status)
    assert [api.post(key=KEY).status for _ in range(2)] == [status, status]
    assert app.runs == 1


@on_memory
@pytest.mark.parametrize("by", ["the app", "identify"])
def test_a_repeat_resumes_a_job_that_was_turned_away(serve, app, export, work, by):
    tokens = dict(TOKENS)

    async def expiring(call):
        if current_job().attempt > 1 and ALICE in call.headers["authorization"]:
            return Reply(302, headers=[("Location", "/login"), ("Content-Type", "text/html")])
        if by == "identify":
            tokens.pop(ALICE, None)
        return await export(call)

    api, app.handler = serve(EXPORT, secret=SECRET, identify=bearer_token(tokens.get)), expiring
    with crash_at(api.longrun, "last"):
        first = api.post(key=KEY)
    assert (first.status, first.json()["error"]) == (500, "job_interrupted")
    assert f"turned away with {302 if by == 'the app' else 401}" in first.json()["message"]
    for _ in range(4 if by == "the app" else 0):  # None of these counts as a death.
        assert api.post(key=KEY).json()["error"] == "job_interrupted"
    again = api.post(key=KEY, token=ALICE_2)
    assert (again.status, again.job_id, work.ran["charge"]) == (200, first.job_id, 1)


@on_memory
def test_a_users_job_does_not_go_on_as_another_user_of_the_account(serve, app, export, work):
    def identify(request):
        return Caller("acme", user="bob" if work.ran["charge"] else "ann")

    api = serve(EXPORT, secret=SECRET, identify=identify)
    with crash_at(api.longrun, "last"):
        assert api.post().status == 500
    assert (app.runs, work.ran["last"]) == (1, 0)


@on_memory
def test_with_no_step_stored_a_refusal_is_the_answer(serve, app, export):
    async def expiring(call):
        return Reply(401) if current_job().attempt > 1 else await export(call)

    api, app.handler = serve(EXPORT, secret=SECRET), expiring
    with crash_at(api.longrun, "charge"):
        assert api.post(key=KEY).status == 401
    assert api.post(key=KEY).json() == {"attempt": 1}


@pytest.fixture
def flaky(serve, export, work):
    """Once the job has charged, `identify` fails as often as `flaky.failures` says."""

    def identify(request):
        if work.ran["charge"] and request.method == "POST" and api.failures:
            api.failures -= 1
            raise ConnectionError("the database is restarting")
        return Caller("acme", "ann")

    api = serve(Kind("export", resumable=True, cancellable=True), secret=SECRET, identify=identify)
    return api


@on_memory
def test_a_later_attempt_rides_out_errors_of_identify(flaky, work):
    flaky.failures = 2
    with crash_at(flaky.longrun, "last"):
        assert flaky.post().json() == {"attempt": 2}
    assert (flaky.failures, work.ran["charge"]) == (0, 1)


@on_memory
def test_a_job_that_waits_for_identify_can_be_cancelled(flaky):
    flaky.failures = 1000
    with crash_at(flaky.longrun, "last"):
        job_id = flaky.post(prefer="respond-async").job_id
        eventually(lambda: flaky.failures < 1000)
    flaky.request("DELETE", f"/jobs/{job_id}")
    eventually(lambda: flaky.poll(job_id).job_status == "cancelled")


@pytest.fixture
def orphan(serve, sqlite_url, app, export, work):
    """A job whose worker was killed."""
    app.hold()
    old = serve(EXPORT, sqlite_url, secret=SECRET)
    job_id = old.start(json={"card": "4242"})
    eventually(lambda: work.ran["charged"])
    old.longrun._engine.scout.close()
    crash(old.longrun)
    app.release()
    return job_id


@on_memory
@pytest.mark.parametrize("heir", STACKS)
def test_only_a_serving_worker_with_the_route_and_the_secret_takes_a_job(
    serve, sqlite_url, app, orphan, heir, clock
):
    routes = serve(EXPORT, secret=SECRET).longrun.routes
    idle = serve(EXPORT, sqlite_url, secret=SECRET)
    unfit = [
        serve(EXPORT, sqlite_url, secret=NEWER),
        serve(EXPORT, sqlite_url, secret=SECRET, routes=routes[1:]),
    ]
    for api in unfit:
        assert api.poll(orphan).status == 202
    for api in (idle, *unfit):
        scout = api.longrun._engine.scout
        scout.look()
        eventually(lambda scout=scout: not scout._takers)
    assert app.runs == 1

    settings = {"identify": bearer_token(TOKENS), "routes": routes, "clock": clock}
    with STACKS[heir](
        app, longrun := Longrun(sqlite_url, secret=[NEWER, SECRET.encode()], **settings)
    ) as send:
        Api(longrun, send).get("/ping")
        assert unfit[0].outcome(orphan).json() == {"attempt": 2}
    assert app.calls[1].body == app.calls[0].body


@on_memory
@pytest.mark.parametrize("stack", [wsgi_stack])
def test_a_request_is_stored_sealed_until_its_job_ends(serve, sqlite_url, orphan):
    api = serve(EXPORT, sqlite_url, secret=SECRET)
    store = api.longrun._engine._store
    claim = run_blocking(store.read(THREADS, "alice", orphan)).claim
    [stored] = run_blocking(store.read_blob(THREADS, claim, Blob.REQUEST, 0, 9))
    assert b"4242" not in stored and ALICE.encode() not in stored
    assert b"4242" in Seal([SECRET.encode()]).open(stored[4:], orphan, 0)
    with pytest.raises(WrongSecret):
        Seal([SECRET.encode()]).open(stored[4:], "0" * 32, 0)

    api.longrun.start()
    eventually(lambda: run_blocking(store.read(THREADS, "alice", orphan)).state == "completed")
    assert run_blocking(store.read_blob(THREADS, claim, Blob.REQUEST, 0, 9)) == []


@on_memory
@pytest.mark.parametrize("stack", [wsgi_stack])
def test_a_servers_hook_refuses_an_app_that_could_serve_nothing(serve):
    with pytest.raises(ConfigError, match="secret="):
        serve(EXPORT).longrun.start()


@on_memory
def test_a_resumable_route_needs_a_secret(serve):
    with pytest.raises(ConfigError, match="secret="):
        serve(EXPORT).post()
    for secret in ("", [], ["a", None], 3):
        with pytest.raises(ConfigError, match="secret must be"):
            serve(EXPORT, secret=secret)


def test_a_short_secret_is_refused_unless_it_only_opens():
    settings = {"store": "memory://", "identify": bearer_token(TOKENS)}
    with pytest.raises(ConfigError, match="16 random characters") as refusal:
        Longrun(**settings, secret=["hunter2", SECRET])
    assert "hunter2" not in str(refusal.value)
    Longrun(**settings, secret=[SECRET, "hunter2"]).close()


def test_lr_jobs_refuses_a_resumable_kind_and_says_where_to_run_it(work):
    lr = Longrun("memory://", identify=bearer_token(TOKENS), secret=SECRET)
    with pytest.raises(ConfigError, match=r"Jobs\(store, resume=.*lr\.jobs"):
        lr.jobs.run(EXPORT, work, "charge")
    assert not work.ran and not lr.jobs.list()
