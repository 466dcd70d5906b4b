"""The demo's work, and its ledger."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from longrun.demo.seed import CREDITS
from tests.demo.conftest import ACME_2, OTHER
from tests.streams.reading import parse

KEY = {"Idempotency-Key": "the-one-key"}


def credits(api, **options):
    return api.get("/me", **options).json()["credits"]


def ids(response):
    header, *lines = response.text.splitlines()
    assert header.startswith("id,name")
    return {int(line.partition(",")[0]) for line in lines}


def test_an_export_charges_a_credit_a_lead_and_its_repeat_nothing(api):
    first = api.post("/leads/export", headers=KEY)
    again = api.post("/leads/export", headers=KEY | ACME_2)
    assert len(ids(first)) == 100
    assert again.content == first.content
    assert (credits(api), credits(api, headers=OTHER)) == (CREDITS - 100, CREDITS)


def test_exports_at_once_get_different_leads(api):
    def export(number):
        return ids(api.post("/leads/export", headers={"Idempotency-Key": f"export-{number}"}))

    with ThreadPoolExecutor(3) as pool:
        assert len(set().union(*pool.map(export, range(3)))) == 300
    assert credits(api) == CREDITS - 300


def test_max_credits_caps_the_charge_and_paid_leads_fill_the_rest(api):
    paid = ids(api.post("/leads/export", json={"limit": 1000, "maxCredits": 0}))
    assert (len(paid), credits(api)) == (75, CREDITS)
    mixed = ids(api.post("/leads/export", json={"limit": 30, "maxCredits": 10}))
    assert (len(mixed - paid), len(mixed & paid), credits(api)) == (10, 20, CREDITS - 10)


def test_a_402_charges_nothing_and_leaves_the_key_free(api):
    refused = api.post("/leads/export", json={"limit": 10**18, "seconds": 600}, headers=KEY)
    assert (refused.status_code, refused.json()["error"]) == (402, "insufficient_credits")
    assert len(ids(api.post("/leads/export", json={"limit": CREDITS}, headers=KEY))) == CREDITS
    assert credits(api) == 0


def test_a_wrong_value_gets_400_and_charges_nothing(api, clock):
    wrong = [b"{", b"[]", b'"\xff"', b"[" * 9999, b'{"seconds":601}', b'{"seconds":-1}']
    wrong += [b'{"seconds":"5"}', b'{"seconds":NaN}', b'{"limit":0}', b'{"limit":true}']
    for body in [*wrong, b'{"limit":1.5}', b'{"maxCredits":-1}', b'{"max_credits":0}']:
        clock.advance(60)
        response = api.post("/leads/export", content=body)
        assert (response.status_code, response.json()["error"]) == (400, "invalid_request"), body
    assert api.get("/leads?limit=many").status_code == 400
    assert credits(api) == CREDITS


def test_the_history_lists_90_days_and_gives_an_export_again_for_nothing(api):
    assert [it["leads"] for it in api.get("/export-history").json()["exports"]] == [20, 25]
    first = api.post("/leads/export", json={"limit": 7.0})
    assert api.post("/lead-export-history/refresh").json()["refreshed"] == 7
    for route in ("re-export", "refresh-and-export"):
        assert api.post(f"/lead-export-history/{route}").content == first.content
    latest = api.get("/export-history").json()["exports"][0]
    assert (latest["creditsCharged"], credits(api)) == (7, CREDITS - 7)
    assert latest["refreshedAt"] >= latest["createdAt"]
    theirs = {"json": {"exportId": latest["id"]}, "headers": OTHER}
    assert api.post("/lead-export-history/re-export", **theirs).status_code == 404


def test_a_trigger_sets_last_sent_once(api):
    assert api.get("/email-schedules").json()["schedules"][0]["lastSent"] is None
    sent = [api.post("/email-schedules/1/trigger", headers=KEY).json() for _ in range(2)]
    (schedule,) = api.get("/email-schedules").json()["schedules"]
    assert (schedule["lastSent"], schedule["timesSent"]) == (sent[1]["lastSent"], 1)
    assert api.post("/email-schedules/2/trigger").status_code == 404


def test_searches_and_suggestions_read_the_table(api):
    leads = api.get("/leads?category=GYM&limit=3").json()["leads"]
    assert [lead["category"] for lead in leads] == ["Gym"] * 3
    suggested = api.post("/ai/suggest-categories", json={"query": "I sell to roofers"}).json()
    assert suggested["categories"][0]["category"] == "Roofer"
    assert suggested["categories"][0] in api.get("/leads/preview").json()["categories"]


@pytest.mark.parametrize("path", ["/me", "/leads", "/leads/preview", "/integrations", "/jobs"])
def test_the_dashboards_cookie_does_not_open_the_api(api, path):
    cookie = {"Authorization": "", "Cookie": "session=acme-session"}
    assert api.get(path, headers=cookie).status_code == 401


def test_the_page_has_a_form_that_charges_once_and_a_download(api):
    api.headers.pop("Authorization")
    api.base_url = "http://127.0.0.1"
    assert 'name="idempotency_key"' in api.get("/").text
    form = {"data": {"idempotency_key": "k", "limit": "7"}, "follow_redirects": True}
    first, again = (api.post("/dashboard/export", **form).text for _ in "12")
    assert "Exported 7 leads for 7 credits." in first and "Exported" not in again
    assert "4,993" in first and "4,993" in again
    assert len(api.get("/dashboard/leads.csv").text.splitlines()) == 8
    form["data"]["limit"] = "none"
    assert "Nothing was exported" in api.post("/dashboard/export", **form).text


def test_suggestions_stream_to_the_dashboard(api):
    url, signed_in = "http://127.0.0.1/dashboard/suggestions", {"Cookie": "session=acme-session"}
    events = parse(api.get(url, headers=signed_in).content)
    rest = api.get(url, headers=signed_in | {"Last-Event-ID": events[0].id})
    assert len(events) > 3 and parse(rest.content) == events[1:]
    assert api.get(url).status_code == 401
