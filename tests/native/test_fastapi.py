"""`install` among the app's middleware, and callers by its own dependency."""

import itertools
import threading
from typing import Annotated

import pytest
from fastapi import BackgroundTasks, Depends, FastAPI, HTTPException, Request, Security
from fastapi.middleware.cors import CORSMiddleware
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.security import OAuth2PasswordBearer, SecurityScopes
from fastapi.testclient import TestClient

from longrun import Caller, api_key_header, as_job, first_of, limited, progress
from longrun.fastapi import from_dependency, install
from tests.native.calls import SOON, WAIT, longrun_with, seen

ORIGIN = "https://app.test"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Office:
    """Tokens are a name and any number."""

    def __init__(self):
        self.blocked, self.open_sessions = set(), 0

        def session():
            self.open_sessions += 1
            try:
                yield
            finally:
                self.open_sessions -= 1

        def get_user(token=Depends(OAuth2PasswordBearer("/login")), _=Depends(session)):  # noqa: B008
            name = token.rstrip("0123456789")
            if name in self.blocked:
                raise HTTPException(400, "Inactive user")
            return {"broken": lambda: 1 / 0, "odd": lambda: {}["odd"]}.get(name, lambda: name)()

        self.get_user, self.app = get_user, FastAPI()
        self.app.add_exception_handler(KeyError, lambda *_: JSONResponse("Odd.", 418))

        @self.app.post("/exports")
        @as_job()
        @limited("9/hour")
        def export(user: Annotated[str, Depends(get_user)]):
            return user

        @self.app.get("/prices")
        @limited("9/hour")
        def prices(): ...

    def serve(self, identify=None, **options):
        options = {"account": str, **options}
        install(self.app, longrun_with(identify or from_dependency(self.get_user, **options)))
        return TestClient(self.app)


def test_a_renewed_token_keeps_its_jobs_and_its_limit():
    office, key = Office(), {"Idempotency-Key": "once"}
    with office.serve() as client:
        first = client.post("/exports", headers=bearer("ann1") | key)
        again = client.post("/exports", headers=bearer("ann2") | key)
        assert (again.headers["Idempotent-Replayed"], seen(again)) == ("true", (True, 7))
        assert len(client.get("/jobs", headers=bearer("ann3")).json()["jobs"]) == 1
        poll = f"/jobs/{first.headers['X-Job-Id']}"
        assert client.get(poll, headers=bearer("ann3")).json() == "ann"
        assert client.get(poll, headers=bearer("bob1")).status_code == 404
    assert office.open_sessions == 0


def test_whom_the_login_turns_away_gets_its_answer_to_polls_and_replays():
    office, ann = Office(), bearer("ann") | {"Idempotency-Key": "once"}
    with office.serve() as client:
        poll = f"/jobs/{client.post('/exports', headers=ann).headers['X-Job-Id']}"
        office.blocked.add("ann")
        for refused in (client.get(poll, headers=ann), client.post("/exports", headers=ann)):
            assert (refused.status_code, refused.json()) == (400, {"detail": "Inactive user"})
        stranger = client.get(poll)
        assert stranger.json() == {"detail": "Not authenticated"}
        assert stranger.headers["WWW-Authenticate"] == "Bearer"
        assert client.get(poll, headers=bearer("odd")).status_code == 418
        assert client.get(poll, headers=bearer("broken")).json()["error"] == "identity_unavailable"
        assert client.get("/prices", headers=ann).status_code == 200


def test_overrides_count_and_members_of_an_account_keep_their_own_jobs():
    office = Office()
    with office.serve(account=lambda name: "acme", user=str) as client:
        poll = f"/jobs/{client.post('/exports', headers=bearer('ann')).headers['X-Job-Id']}"
        for name, status in (("ann", 200), ("bob", 404), (None, 401)):
            office.app.dependency_overrides[office.get_user] = (lambda it: lambda: it)(name)
            assert client.get(poll).status_code == status


def test_first_of_asks_each_and_sends_the_first_refusal():
    def scoped(wanted: SecurityScopes, token: Annotated[str, Depends(OAuth2PasswordBearer("/"))]):
        return token if token in wanted.scopes else None

    login = from_dependency(Annotated[str, Security(scoped, scopes=["ann"])], account=str)
    identify = first_of(login, api_key_header("X-Key", {"k": "cron"}), lambda request: None)
    with Office().serve(identify) as client:
        sent = [bearer("ann"), {"X-Key": "k"}, bearer("bob"), {}]
        answers = [client.get("/jobs", headers=it) for it in sent]
    assert [it.status_code for it in answers] == [200, 200, 401, 401]
    assert answers[2].headers["WWW-Authenticate"] == 'Bearer, ApiKey header="X-Key"'
    assert answers[3].json() == {"detail": "Not authenticated"}


@pytest.mark.parametrize("order", [*itertools.permutations(range(4))][::5])
def test_install_finds_its_place_whatever_the_order(order):
    app, sessions, may_end = FastAPI(), [], threading.Event()

    async def log_in(request, call_next):
        if request.method != "OPTIONS" and "x-user" not in request.headers:
            return JSONResponse("Log in.", 403)
        request.scope["user"] = request.headers.get("x-user")
        sessions.append(session := {"is_open": True})
        request.state.session = session
        response = await call_next(request)
        session["is_open"] = False
        return response

    def identify(request):
        assert request.native["state"]["session"]["is_open"]
        return Caller(request.native["user"])

    @app.post("/exports")
    @as_job()
    def export(request: Request):
        progress(0)
        may_end.wait(20)
        return [request.user, request.state.session["is_open"], "x" * 1000]

    cors = {"allow_origins": [ORIGIN], "allow_methods": ["POST"], "expose_headers": ["X-Own"]}
    calls = [
        lambda: install(app, longrun_with(identify)),
        lambda: app.add_middleware(CORSMiddleware, **cors),
        lambda: app.add_middleware(GZipMiddleware),
        lambda: app.middleware("http")(log_in),
    ]
    for at in order:
        calls[at]()
    with TestClient(app) as client:
        ann = {"X-User": "ann", "Origin": ORIGIN}
        accepted = client.post("/exports", headers=ann | SOON)
        may_end.set()
        answer = client.get(accepted.headers["Location"], headers=ann | WAIT)
        assert answer.json()[:2] == ["ann", True]
        assert answer.headers["Content-Encoding"] == "gzip"
        assert "X-Job-Status" in answer.headers["Access-Control-Expose-Headers"]
        assert client.get(accepted.headers["Location"]).json() == "Log in."
    assert not any(it["is_open"] for it in sessions)


def test_middleware_that_reads_the_body_leaves_it_for_the_handler():
    app = FastAPI()
    install(app, longrun_with(lambda request: Caller(request.native["state"]["signer"])))

    @app.middleware("http")
    async def check_signature(request, call_next):
        request.state.signer = (await request.json())["from"]
        return await call_next(request)

    def echo(sent: dict):
        return sent

    app.post("/job")(as_job()(lambda sent=Depends(echo): sent))  # noqa: B008
    app.post("/plain")(limited("9/hour")(echo))
    with TestClient(app) as client:
        for path in ("/job", "/plain"):
            assert client.post(path, json={"from": "ann"}).json() == {"from": "ann"}


def test_behind_http_middleware_a_stream_ends_before_its_background_work_unless_it_broke():
    app, may_end = FastAPI(), threading.Event()
    install(app, longrun_with())
    app.middleware("http")(lambda request, call_next: call_next(request))

    @app.post("/rows")
    @as_job()
    def rows(last: int, tasks: BackgroundTasks):
        tasks.add_task(may_end.wait, 20)
        return StreamingResponse(str(6 // it) for it in (2, last))

    with TestClient(app, headers={"Prefer": "wait=5"}) as client:
        whole, broken = client.post("/rows?last=1"), client.post("/rows?last=0")
        may_end.set()
    assert (whole.text, broken.json()["error"]) == ("36", "job_failed")


def test_middleware_guards_polls_even_where_identify_needs_nothing_of_it():
    app, passes = FastAPI(), []
    install(app, longrun_with(api_key_header("X-Key", {"k": "acme"})))
    app.post("/exports")(limited("9/hour")(as_job()(lambda: "done")))
    app.get("/prices")(limited("9/hour")(lambda: "low"))

    @app.middleware("http")
    async def office_only(request, call_next):
        passes.append(request.url.path)
        return JSONResponse("No.", 403) if "x-away" in request.headers else await call_next(request)

    with TestClient(app, headers={"X-Key": "k", "Idempotency-Key": "once"}) as client:
        poll = f"/jobs/{client.post('/exports').headers['X-Job-Id']}"
        assert client.get(poll).json() == "done"
        assert client.get(poll, headers={"X-Away": "1"}).json() == "No."
        assert client.post("/exports", headers={"X-Away": "1"}).json() == "No."
        client.get("/prices")
    assert passes.count("/prices") == 1
