"""In each case the work runs once, and the person ends where they would have without longrun."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.processes import eventually

WAITING = "so far"
PACKING = "Packing <b>boxes</b>"


def only_on(*frameworks):
    return pytest.mark.parametrize("framework", frameworks)


def saved(download):
    return download.suggested_filename, download.path().read_text()


def test_a_form_with_a_file_survives_refresh_back_and_a_second_tab(person):
    tab, complaints = person.tab, []
    tab.fill("[name=item]", "jam")
    tab.set_input_files("[name=file]", {"name": "a", "mimeType": "a/b", "buffer": b"-jar"})
    person.click("Order")
    person.sees(PACKING)
    tab.on("console", lambda message: complaints.append(message.text))
    tab.reload()
    expect(tab.get_by_role("progressbar")).to_have_attribute("value", "25")
    url = tab.url
    second = person.context.new_page()
    second.goto(url)
    person.sees(PACKING, second)
    second.close()
    assert complaints == []
    tab.go_back()
    tab.go_forward()
    person.sees(PACKING)
    person.finish()
    person.sees("Ordered jam-jar")
    tab.goto(url)
    expect(tab.locator("#note")).to_be_empty()
    assert person.runs == 1


@pytest.mark.parametrize("is_slow", [True, False])
def test_a_double_click_orders_once_and_brings_the_message_and_the_new_session(person, is_slow):
    tab = person.tab
    with tab.expect_event("requestfailed"):
        tab.eval_on_selector("form", "it => { it.submit(); setTimeout(() => it.submit(), 200) }")
    if is_slow:
        person.sees(WAITING)
    else:
        tab.wait_for_timeout(150)  # Chromium reports the first as failed before it hangs up.
    person.finish()
    person.sees("Ordered tea")
    assert person.context.request.get(f"{person.site.url}/jobs").ok
    assert person.runs == 1


def test_a_form_comes_back_with_errors_and_is_sent_again(person):
    tab = person.tab
    tab.fill("[name=item]", "")
    person.click("Order")
    person.sees(PACKING)
    person.finish()
    person.sees("Name an item")
    assert tab.get_by_text("Terms").evaluate("it => it.pathname") == "/shop/terms"
    person.hold_again()
    person.click("Order")
    person.sees(WAITING)
    person.finish()
    person.sees("Ordered tea")
    assert person.runs == 2


def test_a_quick_form_that_is_sent_again_after_its_end_gets_the_first_answer(person):
    person.finish()
    person.tab.fill("[name=item]", "")
    person.click("Order")
    person.sees("Name an item")
    assert person.tab.reload().headers["idempotent-replayed"] == "true"
    assert person.runs == 1


def test_a_download_is_saved_once_and_can_be_fetched_again(person):
    tab, downloads = person.tab, []
    tab.on("download", lambda it: downloads.append(it))
    person.click("Report")
    person.sees(PACKING)
    with tab.expect_download():
        person.finish()
    person.sees("Your download has started")
    tab.reload()
    person.sees("Your download is ready")
    with tab.expect_download():
        person.click("Download again")
    assert [*map(saved, downloads)] == [("names.csv", "name\nAda\n")] * 2
    assert person.runs == 1


def test_a_link_with_the_download_attribute_saves_the_file_and_no_page(person):
    with person.tab.expect_download() as download:
        person.click("Save")
        person.tab.wait_for_timeout(1000)
        person.finish()
    assert saved(download.value) == ("names.csv", "name\nAda\n")
    assert "/jobs/" in download.value.url and person.runs == 1


@only_on("django")
def test_an_export_action_in_the_admin(person):
    tab = person.tab
    tab.goto(f"{person.site.url}/admin/auth/user/")
    tab.locator(".action-select").first.check()
    tab.select_option("[name=action]", "export")
    tab.click("[name=index]", no_wait_after=True)
    person.sees(PACKING)
    with tab.expect_download() as download:
        person.finish()
    assert (saved(download.value)[0], person.runs) == ("names.csv", 1)
    person.click("Go back")
    person.sees("Select user to change")


def press(person, button):
    person.tab.evaluate(
        "() => { heard = 0; document.body.addEventListener('saved', () => heard++) }"
    )
    person.tab.click(f"#{button}")
    person.sees(PACKING)
    person.finish()


def test_an_htmx_button_shows_progress_and_then_the_answer(person):
    press(person, "inner")
    person.tab.wait_for_function("slot.innerHTML == '<i>new</i>'")
    assert (person.tab.evaluate("heard"), person.runs) == (1, 1)


@only_on("flask")
@pytest.mark.parametrize(
    ("button", "holds"),
    [
        ("outer", "area.firstChild.outerHTML == '<i>new</i>'"),
        ("reswap", "area.firstChild.outerHTML == '<i>new</i>'"),
        ("retarget", "other.innerHTML == '<i>new</i>' && !slot.innerText"),
        ("none", "heard == 1 && slot.innerText == 'old'"),
        ("redirect", "location.search == '?sent'"),
        ("error", "slot.innerText.includes('went wrong')"),
    ],
)
def test_htmx_treats_the_answer_as_it_would_have(person, button, holds):
    press(person, button)
    person.tab.wait_for_function(holds)
    expect(person.tab.locator("progress, [hx-trigger*=every]")).to_have_count(0)


@pytest.mark.parametrize("start", ["Report", "inner"])
def test_cancel(person, start):
    person.click(start)
    person.click("Cancel")
    person.sees("Cancelled")
    assert person.runs == 1


def test_an_expired_answer_and_a_limit_are_pages(person):
    tab = person.tab
    person.click("Brief")
    person.sees(PACKING)
    url = tab.url
    person.click("Go back")
    person.finish()
    eventually(lambda: person.context.request.get(url).status == 410, every=0.1)
    tab.goto(url)
    person.sees("This has expired")
    person.click("Go back")
    with tab.expect_response("**/brief") as refused:
        person.click("Brief")
    person.sees("Too many requests")
    assert (refused.value.status, person.runs) == (429, 1)


def test_after_a_logout_the_page_is_closed_and_a_form_leads_to_the_login(person, framework):
    tab, second = person.tab, person.context.new_page()
    second.goto(person.site.url)
    person.click("Report")
    person.sees(PACKING)
    person.context.request.get(f"{person.site.url}/login")
    second.get_by_text("Order").click()
    for it in (tab, second):
        person.sees("Please sign in" if framework == "fastapi" else "Sign in", it)
    assert framework == "fastapi" or second.url.endswith("/login?next=%2Fshop%2Forder")
    assert person.runs == 1


@pytest.mark.parametrize("java_script", [False])
def test_without_java_script(person):
    person.click("Order")
    person.sees(WAITING)
    person.finish()
    person.sees("Ordered tea")
    assert person.runs == 1


def test_the_page_rides_out_a_deploy(person):
    person.tab.fill("[name=item]", "jam")
    person.click("Order")
    person.sees(PACKING)
    person.tab.route(
        re.compile("-status"), lambda route: route.fulfill(status=404, body="no backend")
    )
    person.sees("Reconnecting")
    person.site.process.terminate()
    person.finish()
    person.site.process.wait(30)
    person.tab.unroute_all()
    person.site.start()
    person.sees("Ordered jam")
    assert person.runs == 1
