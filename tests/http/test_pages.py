"""What a browser is sent. tests/browsers shows that Chromium does the right thing with it."""

import re

import pytest

from longrun import ConfigError, Kind, Limit, Longrun, progress, single_account
from tests.http.harness import Reply, on_memory
from tests.http.harness.browser import HTMX, SAVING, Browser, Sessions, attribute
from tests.support.processes import eventually

pytestmark = on_memory
CSV = Reply(200, b"a,b", [("Content-Type", "text/csv")])


@pytest.fixture
def visit(serve, app):
    """Ann's browser, at a site where every job gets its page at once."""

    def visit(kind=None, **settings):
        usual = {"identify": Sessions(ann="ann", bob="bob"), "page_wait": 0}
        app.hold()
        return Browser(serve(kind, **usual | settings), sessionid="ann")

    return visit


def at_the_end(browser, app, url):
    app.release()
    return eventually(lambda: (it := browser.get(url)).job_status != "running" and it)


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Dest": "document"},
        {"Sec-Fetch-Dest": "iframe"},
        {"Accept": "application/xhtml+xml"},
    ],
)
def test_a_page_load_is_held_for_three_seconds(api, app, clock, headers):
    app.hold()
    held = api.later(api.post, "/exports?a=%C3%A9", headers=headers, mount="/shop")
    clock.sit_out(3)
    sent_on = held.result()
    assert sent_on.status == 303
    assert sent_on.header("Location") == f"/shop/exports?a=%C3%A9&longrun_job={sent_on.job_id}"


@pytest.mark.parametrize(
    "headers",
    [{"Accept": "text/html"}, {"Sec-Fetch-Dest": "empty", "Accept": "application/xhtml+xml"}],
)
def test_a_program_sees_no_change(api, app, clock, headers):
    app.hold()
    held = api.later(api.post, headers=headers)
    clock.sit_out(75)
    assert held.result().json()["status"] == "running"


def test_a_download_link_is_redirected_to_its_poll_until_the_end(api, app, clock):
    app.hold()
    app.reply = CSV
    held = api.later(api.get, "/reports/may.csv", headers=SAVING)
    clock.sit_out(75)
    poll = held.result().header("Location")
    assert poll == f"/jobs/{held.result().job_id}/may.csv"
    held = api.later(api.get, poll, headers=SAVING)
    clock.sit_out(60)
    assert (held.result().status, held.result().header("Location")) == (303, poll)
    app.release()
    assert api.get(poll, headers=SAVING).body == b"a,b"
    assert api.get("/jobs/none", headers=SAVING).error == (404, "job_not_found")


def test_the_page_shows_progress_as_text_and_loads_only_its_own_files(visit, app, clock):
    async def handler(call):
        progress(2000, 8000, label='<img src=x onerror="alert(1)"> $title')
        await call.until(app.gate)
        return Reply()

    app.handler, browser = handler, visit(limits=[Limit("1/hour")])
    url = browser.start(headers={"Referer": "http://api.test/cart?x=1"})
    clock.advance(65)
    page = browser.get(url)
    text = page.body.decode()
    assert (page.status, page.header("Cache-Control")) == (200, "no-store")
    assert "<img" not in text and "&lt;img" in text and "Cancel" not in text
    assert all(it in text for it in ('value="25"', "2,000 of 8,000", "1 min 5 s", '"/cart?x=1"'))
    for asset in re.findall(r'<(?:link|script) [^>]*(?:href|src)="([^"]+)"', text):
        assert browser.api.get(asset, token=None).status == 200


@pytest.mark.parametrize("back", ["//evil.test", "/%5Cevil.test", "javascript:alert(1)"])
def test_the_way_back_stays_on_the_site(visit, back):
    browser = visit()
    assert b'<a href="/">' in browser.get(f"{browser.start()}&longrun_back={back}").body


def test_a_get_of_a_page_never_runs_the_view_and_a_post_drops_the_id(visit, app):
    browser = visit()
    app.release()
    for token in ("0" * 32, "nonsense", "", "0" * 32 + "-nonsense", "%ff"):
        page = browser.get(f"/reports/1?longrun_job={token}")
        assert (page.status, page.header("Content-Type")) == (404, "text/html; charset=utf-8")
    assert app.runs == 0
    app.hold()
    url = browser.start("/exports?a=1")
    assert browser.start(url) == url  # It is the same request, and joins.
    assert browser.start(url, b=2) != url and app.runs == 2


def test_a_page_is_for_its_own_user_and_counts_against_no_limit(visit, app):
    browser = visit(limits=[Limit("3/hour")])
    url = browser.start()
    assert {browser.get(url).status for _ in range(10)} == {200}
    bob = Browser(browser.api, sessionid="bob")
    assert [bob.get(url).status for _ in range(4)] == [404, 404, 404, 429]
    assert Browser(browser.api).get(url).status == 401
    assert at_the_end(browser, app, url).json() == {"run": 1}


def test_a_file_is_saved_once_and_can_be_fetched_again(visit, app):
    app.reply = Reply(200, b"a,b", [*CSV.headers, ("Set-Cookie", "flash=1")])
    browser = visit()
    url = browser.start()
    first, again = at_the_end(browser, app, url), browser.get(url)
    assert first.all("Set-Cookie") == ["flash=1"]
    [link] = re.findall(r'content="0; url=([^"]+)"', first.body.decode())
    assert b"http-equiv" not in again.body and link.encode() in again.body
    assert browser.get(link).body == b"a,b"


def test_an_answer_without_content_ends_on_a_page(visit, app):
    app.reply, browser = Reply(204, b"", []), visit()
    assert b"Done" in at_the_end(browser, app, browser.start()).body


def test_cancel_works_only_by_post_from_the_site(visit, app, clock):
    async def handler(call):
        while call.method == "POST":  # The app is also asked for its CORS headers.
            progress()
            await call.pause()
        return Reply()

    app.handler, browser = handler, visit(Kind("export", cancellable=True), clock=None)
    url = browser.start()
    cancel = attribute(browser.get(url), "action")
    browser.get(cancel)
    browser.submit(cancel, {"Origin": "http://evil.test", "Sec-Fetch-Site": "cross-site"})
    assert browser.get(url).job_status == "running"
    assert browser.submit(cancel).header("Location") == url
    page = at_the_end(browser, app, url)
    assert (page.status, b"Cancelled" in page.body) == (410, True)


def test_refusals_are_pages_with_the_same_status(visit, app, clock):
    limits = [Limit("1/hour", on="GET /ping")]
    browser = visit(Kind("export", max_running=1), limits=limits, max_request_bytes=50)
    url = browser.start()
    browser.get("/ping")
    pages = [browser.get("/ping"), browser.submit(a=1), browser.submit(a="x" * 50)]
    at_the_end(browser, app, url)
    clock.advance(3601)
    pages.append(browser.get(url))
    assert [it.status for it in pages] == [429, 429, 413, 410]
    assert all(it.body.startswith(b"<!doctype") and b"http-equiv" not in it.body for it in pages)
    assert (pages[0].header("Retry-After"), b"in 60 minutes" in pages[0].body) == ("3600", True)


def test_without_logins_the_url_is_not_enough(visit, app):
    browser = visit(identify=single_account())
    url = browser.start(idempotency_key="k")
    assert at_the_end(browser, app, url).json() == {"run": 1}
    token = url.rpartition("=")[2]
    for stranger in (Browser(browser.api), Browser(browser.api, {})):
        assert stranger.get(url).status == stranger.get(f"/jobs/{token}").status == 404
    del browser.cookies["sessionid"]  # A logout, of which longrun knows nothing.
    assert browser.get(url).status == 404


def test_without_logins_the_oldest_page_cookies_make_room(visit):
    browser = visit(identify=single_account())
    browser.cookies |= {f"longrun_{number:08}": "0" for number in range(40)}
    url = browser.start()
    assert sum(name.startswith("longrun_") for name in browser.cookies) == 31
    assert "longrun_00000039" in browser.cookies
    assert browser.get(url).status == 200


def test_without_logins_another_cookie_does_not_hide_a_logout(visit):
    browser = visit(identify=single_account())
    browser.cookies["theme"] = "dark"
    url = browser.start()
    browser.cookies["sessionid"] = "renewed"
    assert browser.get(url).status == 200
    del browser.cookies["sessionid"]
    assert browser.get(url).status == 404


def test_htmx_does_not_learn_how_a_job_ended_after_a_logout(visit, app):
    sessions = Sessions(ann="ann", phone="ann")
    app.reply, browser = Reply(500, b"", []), visit(identify=sessions)
    url = browser.start()
    del sessions["ann"]
    at_the_end(Browser(browser.api, sessionid="phone"), app, url)
    assert b"Please sign in" in browser.get(f"{url}-wait", headers=HTMX).body


def test_a_made_up_id_stays_one_value_in_the_refresh(visit):
    browser = visit(limits=[Limit("1/hour")], page=lambda page: page.state)
    url = "/exports?longrun_job=a%0D%0Ab%26c"
    browser.get(url)
    assert browser.get(url).header("Refresh") == f"2; url={url}"


def test_an_app_may_supply_the_page(visit, app, caplog):
    def page(page):
        if page.status == 404:
            raise ValueError
        return f"<p>{page.state} {page.kind}" if page.state == "running" else None

    browser = visit(page=page)
    own = browser.get(url := browser.start())
    assert (own.body, own.header("Refresh")) == (b"<p>running export", f"1; url={url}-wait")
    assert Browser(browser.api).get(url).body.startswith(b"<!doctype")
    assert Browser(browser.api, sessionid="bob").get(url).body.startswith(b"<!doctype")
    assert "The app's page failed" in caplog.text


def test_htmx_gets_a_fragment_and_then_the_answer_with_its_headers(visit, app):
    app.reply = Reply(200, b"<b>ok</b>", [("Content-Type", "text/html"), ("HX-Trigger", "saved")])
    browser = visit()
    fragment = browser.submit(headers=HTMX)
    assert b"<progress" in fragment.body and b"<html" not in fragment.body
    app.release()
    answer = browser.get(attribute(fragment, "hx-get"), headers=HTMX)
    assert (answer.body, answer.header("HX-Trigger")) == (b"<b>ok</b>", "saved")
    assert browser.get("/exports?longrun_job=1-wait", headers=HTMX).status == 286


@pytest.mark.parametrize("wrong", [{"page": "page.html"}, {"page_wait": -1}, {"page_wait": 100}])
def test_wrong_settings_are_named(store_url, wrong):
    with pytest.raises(ConfigError, match=next(iter(wrong))):
        Longrun(store_url, identify=single_account(), **wrong)
