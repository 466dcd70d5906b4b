"""The demo's caps, limits and lifetimes, as a caller meets them."""

import itertools

import pytest

from tests.demo.conftest import ACME_2, OTHER

EXPORT, TRIGGER = "/leads/export", "/email-schedules/1/trigger"
DASHBOARD = "http://127.0.0.1/dashboard/integrations"
_keys = itertools.count(10**8)


def start(api, path, caller=None):
    headers = {"Prefer": "respond-async", "Idempotency-Key": str(next(_keys)), **(caller or {})}
    return api.post(path, json={"seconds": 600}, headers=headers)


def figures(response):
    return tuple(int(response.headers[f"x-ratelimit-{it}"]) for it in ("limit", "remaining"))


@pytest.mark.parametrize(
    "path, kind, cap",
    [
        (EXPORT, "api_leads_export", 3),
        (TRIGGER, "api_schedule_trigger", 5),
        ("/ai/suggest-categories", "api_suggest_categories", 3),
        ("/lead-export-history/refresh", "api_history_refresh", 2),
        ("/lead-export-history/refresh-and-export", "api_history_refresh_and_export", 2),
        ("/lead-export-history/re-export", "api_history_re_export", 2),
    ],
)
def test_each_job_route_has_its_own_cap_for_an_account(api, path, kind, cap):
    started = [start(api, path) for _ in range(cap)]
    assert {it.json()["kind"] for it in started} == {kind}
    assert started[0].headers["location"] == f"/api/v1/jobs/{started[0].headers['x-smbsb-job-id']}"
    assert start(api, path, ACME_2).json()["error"] == "job_capacity_busy"
    assert start(api, path, OTHER).status_code == 202


def test_eight_searches_fill_the_pool_for_everyone(api):
    assert {start(api, it).status_code for it in [EXPORT] * 3 + [TRIGGER] * 5} == {202}
    reads = [api.get(path, headers=OTHER) for path in ("/leads", "/leads/preview")]
    for refused in [*reads, start(api, EXPORT, OTHER)]:
        assert refused.json()["error"] == "lead_query_capacity_busy"
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "10")


def test_exports_share_five_a_minute_for_a_credential_and_refill_together(api, clock):
    paths = [EXPORT, "/lead-export-history/re-export", "/lead-export-history/refresh-and-export"]
    assert [api.post(path).status_code for path in paths * 2] == [200] * 5 + [429]
    assert figures(api.post(EXPORT, headers=ACME_2)) == (5, 4)
    assert figures(api.post("/ai/suggest-categories")) == (5, 4)
    clock.advance(59)
    assert api.post(EXPORT).status_code == 429
    clock.advance(1)
    assert figures(api.post(EXPORT)) == (5, 4)


def test_integrations_are_counted_for_the_account_over_api_and_dashboard(api):
    assert figures(api.get("/integrations")) == (60, 59)
    assert figures(api.delete("/integrations/a/b", headers=ACME_2)) == (60, 58)
    assert figures(api.post("/integrations/hubspot/connect")) == (30, 29)
    dashboard = api.get(DASHBOARD, headers={"Cookie": "session=acme-session"})
    assert (figures(dashboard), dashboard.json()["integrations"]) == (
        (60, 56),
        [{"crm": "hubspot"}],
    )
    assert api.get(DASHBOARD).status_code == 401
    assert figures(api.get("/integrations", headers=OTHER)) == (60, 59)


def test_the_general_limit_counts_polls_and_not_the_purchase(api):
    assert figures(api.post("/purchase")) == (10, 9)
    anonymous = api.post("/purchase", headers={"Authorization": ""})
    assert (anonymous.status_code, figures(anonymous)) == (200, (10, 8))
    assert figures(api.get("/jobs/" + "0" * 32)) == (600, 599)


@pytest.mark.parametrize(
    "path, keep, advice", [(EXPORT, 3600, "export-history"), (TRIGGER, 86400, "lastSent")]
)
def test_an_expired_answer_says_where_to_look(api, clock, path, keep, advice):
    job = "/jobs/" + api.post(path).headers["x-smbsb-job-id"]
    clock.advance(keep - 1)
    assert api.get(job).status_code == 200
    clock.advance(2)
    assert api.get(job).status_code == 410
    assert advice in api.get(job).json()["message"]
