"""Marked handlers resume under `install`, with the app's own login, and inside `isolated`."""

import pytest
from fastapi import FastAPI, Header
from fastapi.testclient import TestClient
from flask import Flask

import longrun.fastapi
import longrun.flask
from longrun import Kind, Longrun, as_job, bearer_token, current_job, step
from longrun.testing import crash_at, isolated

EXPORT = Kind("export", resumable=True)
SECRET = "a secret that is long enough for a test"


def marked_export(charges):
    @as_job(EXPORT)
    def export():
        step("charge", charges.append, 1)
        step("copy", int)
        return {"attempt": current_job().attempt}

    return export


def on_fastapi(url, export):
    def user(authorization: str = Header()):
        return authorization

    app = FastAPI()
    lr = Longrun(url, identify=longrun.fastapi.from_dependency(user, account=str), secret=SECRET)
    longrun.fastapi.install(app, lr)
    app.middleware("http")(lambda request, call_next: call_next(request))
    app.post("/exports")(export)
    return lr, TestClient(app)


def on_flask(url, export):
    app, lr = Flask(__name__), Longrun(url, identify=bearer_token({"token": "acme"}))
    app.secret_key = SECRET
    longrun.flask.install(app, lr)
    app.post("/exports")(export)
    return lr, app.test_client()


@pytest.mark.parametrize("make", [on_fastapi, on_flask])
def test_a_marked_handler_goes_on_after_a_crash(make):
    charges = []
    lr, client = make("memory://", marked_export(charges))
    with client:
        for _ in range(2):
            with isolated(lr), crash_at(lr, "copy"):
                answer = client.post("/exports", headers={"Authorization": "Bearer token"})
            assert (answer.status_code, answer.text.replace(" ", "").strip()) == (
                200,
                '{"attempt":2}',
            )
    assert charges == [1, 1]


def test_a_request_inside_isolated_makes_no_worker_for_the_real_store():
    lr, client = on_flask("memory://", marked_export([]))
    with isolated(lr):
        client.post("/exports", headers={"Authorization": "Bearer token"})
    assert not lr._engine.scout.look()
    client.get("/")
    assert lr._engine.scout.look()
    lr.close()
