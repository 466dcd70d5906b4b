"""Flask signs a permanent session anew with each answer, and it is still the same session."""

import threading
from datetime import UTC, datetime, timedelta

from flask import Flask, flash, get_flashed_messages, session
from freezegun import freeze_time

from longrun import Caller, Longrun, as_job
from longrun.flask import install


def test_a_repeat_joins_and_its_poll_gets_the_cookies():
    app, release, runs = Flask(__name__), threading.Event(), []
    app.secret_key = "for a test"
    lr = Longrun("memory://", identify=lambda request: Caller("acme", user="ann"))
    install(app, lr)

    @app.get("/")
    def home():
        session.permanent = True
        return get_flashed_messages()

    @app.post("/orders")
    @as_job()
    def order():
        runs.append(1)
        release.wait(10)
        flash("Ordered")
        return "done"

    client, at_once = app.test_client(), {"Prefer": "wait=0"}
    with freeze_time(datetime.now(UTC) - timedelta(minutes=1)):
        client.get("/")
    signed = client.get_cookie("session").value
    first = client.post("/orders", headers=at_once)
    client.get("/")
    assert client.get_cookie("session").value != signed
    assert client.post("/orders", headers=at_once).location == first.location
    release.set()
    assert client.get(first.location, headers={"Prefer": "wait=10"}).text == "done"
    assert (client.get("/").json, runs) == (["Ordered"], [1])
    lr.close()
