"""Who gets the cookies that a handler sets, and how often."""

import pytest

from longrun import single_account
from tests.http.harness import ALICE_2, KEY, Reply, on_memory
from tests.http.harness.browser import Browser, Sessions

COOKIES = ["flash=saved; Path=/", "cart=; Max-Age=0"]


def setting(*cookies):
    return Reply(200, b"done", [("Content-Type", "a/b"), *(("Set-Cookie", it) for it in cookies)])


def test_the_first_later_request_with_the_same_token_gets_them_once(api, app):
    app.reply = setting(*COOKIES)
    app.hold()
    job_id = api.start(key=KEY)
    app.release()
    other_device = api.outcome(job_id, token=ALICE_2)
    first, again, replay = api.poll(job_id), api.poll(job_id), api.post(key=KEY)
    assert first.all("Set-Cookie") == COOKIES
    for answer in (other_device, again, replay):
        assert (answer.body, answer.all("Set-Cookie")) == (b"done", [])
    assert not any("sealed" in name for it in (first, again) for name, _ in it.headers)


def test_each_request_that_waits_gets_them_and_no_later_one(api, app, clock):
    app.reply = setting(*COOKIES)
    app.hold()
    job_id = api.start(key=KEY)
    waiting = [api.later(api.post, key=KEY), api.later(api.outcome, job_id)]
    clock.await_wait(75)
    clock.await_wait(60)
    app.release()
    assert [it.result().all("Set-Cookie") for it in waiting] == [COOKIES, COOKIES]
    assert api.poll(job_id).all("Set-Cookie") == []


@on_memory
def test_once_holds_across_workers_whatever_store_has_their_limits(serve, app, tmp_path):
    store = f"sqlite:///{tmp_path}/jobs.db"
    one, other = (serve(store=store, limit_store="memory://") for _ in "12")
    app.reply = setting(*COOKIES)
    job_id = one.start()
    assert other.outcome(job_id).all("Set-Cookie") == COOKIES
    assert one.poll(job_id).all("Set-Cookie") == []


@on_memory
def test_an_answer_that_came_directly_has_used_them_up(api, app):
    app.reply = setting(*COOKIES)
    assert api.post(key=KEY).all("Set-Cookie") == COOKIES
    assert api.post(key=KEY).all("Set-Cookie") == []


@on_memory
def test_they_are_for_one_session_whatever_other_cookies_come_and_go(serve, app):
    api = serve(identify=Sessions(laptop="ann", phone="ann"))
    laptop = Browser(api, {}, sessionid="laptop", theme="dark")
    phone = Browser(api, {}, sessionid="phone", theme="dark")
    app.reply = setting("flash=saved")
    app.hold()
    poll = laptop.request("POST", "/exports", prefer="respond-async").header("Location")
    app.release()
    assert phone.get(poll, prefer="wait=9").all("Set-Cookie") == []
    laptop.cookies |= {"theme": "light", "seen": "1"}
    assert laptop.get(poll).all("Set-Cookie") == ["flash=saved"]


@on_memory
def test_without_logins_they_are_for_the_session_that_started_the_job(serve, app):
    api = serve(identify=single_account())
    own, stranger = Browser(api, {}, session="cart-of-3"), Browser(api, {})
    app.reply = setting("session=empty")
    app.hold()
    poll = own.request("POST", "/exports", prefer="respond-async").header("Location")
    app.release()
    assert stranger.get(poll, prefer="wait=9").all("Set-Cookie") == []
    assert own.get(poll).all("Set-Cookie") == ["session=empty"]


@pytest.fixture
def sessions():
    return Sessions(old="ann", watcher="ann")


def run_and_end_the_session(api, app, sessions, cookie):
    app.reply = setting(cookie)
    app.hold()
    old = Browser(api, {}, sessionid="old")
    job_id = old.request("POST", "/exports", key=KEY, prefer="respond-async").job_id
    sessions["new"] = sessions.pop("old")
    assert old.get(f"/jobs/{job_id}").status == 401
    app.release()
    assert Browser(api, {}, sessionid="watcher").get(f"/jobs/{job_id}", prefer="wait=9").body
    return job_id


@pytest.mark.parametrize("by", ["poll", "repeat"])
def test_a_session_that_the_job_replaced_collects_its_answer_once(serve, app, sessions, clock, by):
    api = serve(identify=sessions)
    job_id = run_and_end_the_session(api, app, sessions, "sessionid=new")
    clock.advance(1800)

    def ask(session):
        browser = Browser(api, {}, sessionid=session)
        if by == "poll":
            return browser.get(f"/jobs/{job_id}")
        return browser.request("POST", "/exports", key=KEY)

    old = Browser(api, {}, sessionid="old")
    assert old.get("/jobs").status == old.request("DELETE", f"/jobs/{job_id}").status == 401
    assert old.request("POST", "/exports", key="another").status == ask("made-up").status == 401
    collected = ask("old")
    assert (collected.body, collected.all("Set-Cookie")) == (b"done", ["sessionid=new"])
    assert (ask("old").status, ask("new").status, app.runs) == (401, 200, 1)


@on_memory
@pytest.mark.parametrize("cookie", ["sessionid=old", "flash=saved"])
def test_a_session_that_ended_otherwise_collects_nothing(serve, app, sessions, cookie):
    api = serve(identify=sessions)
    job_id = run_and_end_the_session(api, app, sessions, cookie)
    assert Browser(api, {}, sessionid="old").get(f"/jobs/{job_id}").status == 401


@on_memory
def test_a_live_stream_brings_them_once(api, app):
    headers = [("Content-Type", "text/event-stream"), ("Set-Cookie", "flash=saved")]
    app.reply = Reply(200, [b"data: 1\n\n", b"data: 2\n\n"], headers)
    first = api.post(key=KEY)
    event_id = first.body.decode().split("id: ")[1].split()[0]
    rest = api.poll(first.job_id, headers={"Last-Event-ID": event_id})
    assert (first.all("Set-Cookie"), rest.status) == (["flash=saved"], 200)
    assert not any(name.lower() in ("set-cookie", "longrun-sealed") for name, _ in rest.headers)
