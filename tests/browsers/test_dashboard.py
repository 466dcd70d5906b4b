"""`longrun dashboard`, as an operator uses it."""

import re
import threading
import time

import httpx2
import pytest
from playwright.sync_api import expect

from longrun import Jobs, Kind, progress, step
from tests.cli.conftest import LONGRUN
from tests.support.processes import Server, eventually, free_port

MARKUP = '<img src="x" onerror="alert(1)"></td><script>alert(2)</script>'
RESUMABLE, CANCELLABLE = Kind("import", resumable=True), Kind("export", cancellable=True)


def failing_import():
    step(MARKUP, time.sleep, 0.01)
    raise ValueError(MARKUP)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    store, port = f"sqlite:///{tmp_path_factory.mktemp('dashboard')}/jobs.db", free_port()
    with (
        Jobs(store, resume={RESUMABLE: failing_import}, drain=0) as jobs,
        Server([*LONGRUN, "dashboard", "--store", store, "--port", port], port) as site,
    ):
        site.jobs, site.link = jobs, eventually(lambda: re.search(r"http\S+", site.output))[0]
        yield site


@pytest.fixture
def page(chromium, site):
    complaints, fetched = [], []
    with chromium.new_context() as context:
        page = context.new_page()
        page.on("pageerror", complaints.append)
        page.on("console", complaints.append)  # Where the CSP would speak up.
        page.on("request", lambda it: fetched.append(it.url))
        page.goto(site.link)
        yield page
    assert not complaints and all(url.startswith(site.link) for url in fetched)


def test_a_failure_leads_to_its_steps_and_traceback_and_all_stays_text(site, page):
    job = site.jobs.run(RESUMABLE, failing_import, account=MARKUP, key="<b>order</b>")
    failures = page.locator("section", has_text="Recent failures")
    expect(failures.locator("td.account")).to_have_text(MARKUP)
    expect(page.locator(".plot .row", has_text="import")).to_contain_text("1 failed")
    failures.get_by_role("link", name="import").click()
    expect(page.locator(".step")).to_contain_text(MARKUP)
    expect(page.locator("pre")).to_contain_text(f"ValueError: {MARKUP}")
    expect(page.locator("main img, main script, main b")).to_have_count(0)

    url = f"https://app.test/jobs/{job.id}/?a=1"
    for text, shown in [("<b>order</b>", "1 job"), (url, "Traceback"), ("other", "No job")]:
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(shown)


def test_a_phone_shows_each_error_and_folds_the_frames_of_libraries(site, page):
    def refuse(request):
        raise ValueError("\x1b[2J\u202eno")

    def fetch():
        httpx2.Client(transport=httpx2.MockTransport(refuse)).get("http://app.test")

    site.jobs.run(Kind("fetch"), fetch)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{site.link}#/jobs?status=failed&kind=fetch")
    expect(page.locator("#store")).to_contain_text("jobs.db")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("td.error")).to_have_text(r"ValueError: \u001b[2J\u202eno")
    expect(page.locator("td.error")).to_be_in_viewport(ratio=1)

    page.get_by_role("link", name="fetch", exact=True).click()
    trace = page.locator("pre")
    expect(trace).to_contain_text("in refuse", use_inner_text=True)
    assert "_client.py" not in trace.inner_text()
    page.locator("summary").last.click()
    trace.element_handle().wait_for_element_state("hidden")  # A refresh has replaced it.
    assert "_client.py" in trace.inner_text()


def test_progress_is_live_and_jobs_are_cancelled_and_abandoned(site, page):
    done, gate = [2], threading.Event()

    def export():
        while True:
            progress(done[0], 8, label=MARKUP)
            time.sleep(0.02)

    cancelled = site.jobs.run(CANCELLABLE, export, wait=0)
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "25")
    done[0] = 6
    expect(page.get_by_role("progressbar", name=MARKUP)).to_have_attribute("aria-valuenow", "75")
    page.get_by_role("link", name="export").click()
    page.get_by_role("button", name="Cancel").click()
    assert site.jobs.get(cancelled.id, wait=15).status == "cancelled"

    deaf = site.jobs.run(CANCELLABLE, gate.wait, 60, wait=0)
    page.goto(f"{site.link}#/jobs/{deaf.id}")
    expect(page.locator(".title")).to_contain_text(deaf.id)
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("Abandon ends it")

    hung = site.jobs.run(Kind("hung"), gate.wait, 60, wait=0)
    page.goto(f"{site.link}#/jobs/{hung.id}")
    expect(page.get_by_role("button", name="Cancel")).to_be_disabled()
    for choice, outcome in [("Keep it running", "running"), ("Abandon job", "abandoned")]:
        page.get_by_role("button", name="Abandon", exact=True).click()
        page.get_by_role("button", name=choice).click()
        expect(page.locator(".badge")).to_have_text(outcome)
    gate.set()
    assert site.jobs.get(hung.id).outcome == "interrupted"


def test_a_long_list_leads_to_older_jobs(site, page):
    oldest, *_ = [site.jobs.run(Kind("many"), dict) for _ in range(210)]
    page.goto(f"{site.link}#/jobs?kind=many")
    expect(page.locator("tbody tr")).to_have_count(200)
    page.get_by_role("link", name="Older jobs").click()
    expect(page.locator("tbody tr").last).to_contain_text(oldest.id)


def test_only_its_own_page_behind_its_link_is_served(site):
    gate = threading.Event()
    job = site.jobs.run(Kind("guarded"), gate.wait, 60, wait=0)
    ours, abandon = {"X-Longrun-Dashboard": "1"}, f"api/jobs/{job.id}/abandon"
    with httpx2.Client(trust_env=False) as client:
        refused = [
            *(client.get(f"{site.url}/{it}") for it in ("", "api/jobs", "ü/", "main.js")),
            client.post(f"{site.link[:-2]}/{abandon}", headers=ours),
            client.get(site.link, headers={"Host": "rebound.test"}),
            client.post(site.link + abandon),
            client.post(site.link + abandon, headers=ours | {"Origin": "http://127.0.0.1:1"}),
            client.options(site.link + abandon, headers={"Origin": "http://other.test"}),
        ]
        assert {it.status_code for it in refused} == {403}
        assert not client.get(site.link + abandon).is_success
        assert "default-src 'none'" in client.get(site.link).headers["Content-Security-Policy"]
        assert client.get(f"{site.link}api/jobs/nonsense").status_code == 404
        assert "status must be" in client.get(f"{site.link}api/jobs?status=x").json()["message"]
    assert site.jobs.get(job.id).status == "running"
    gate.set()
