"""All that the demo asks of longrun."""

from functools import partial
from typing import Any

from longrun import Capacity, Kind, Limit, Longrun, Route
from longrun.demo.accounts import identify
from longrun.stores import Store

EXPORT = "POST /api/v1/leads/export"
TRIGGER = "POST /api/v1/email-schedules/{id}/trigger"
SUGGEST = "POST /api/v1/ai/suggest-categories"
REFRESH = "POST /api/v1/lead-export-history/refresh"
REFRESH_AND_EXPORT = "POST /api/v1/lead-export-history/refresh-and-export"
RE_EXPORT = "POST /api/v1/lead-export-history/re-export"
PURCHASE = "POST /api/v1/purchase"
INTEGRATIONS = ["/api/v1/integrations/*", "GET /dashboard/integrations", "/mcp/tools/*"]
SEARCHES = [EXPORT, TRIGGER, "GET /api/v1/leads", "GET /api/v1/leads/preview"]
SEE_HISTORY = "GET /api/v1/export-history lists the export, and a re-export of it is free."
SEE_LAST_SENT = "lastSent in GET /api/v1/email-schedules shows whether it was sent."

window = partial(Limit, refill="window")
export = partial(Route, frees_key=lambda answer: answer.status == 402, expired_message=SEE_HISTORY)

API_ROUTES = [
    export(EXPORT, Kind("api_leads_export", max_running=3, resumable=True)),
    Route(TRIGGER, Kind("api_schedule_trigger", max_running=5, keep=24 * 3600),
          expired_message=SEE_LAST_SENT),
    Route(SUGGEST, Kind("api_suggest_categories", max_running=3)),
    Route(REFRESH, Kind("api_history_refresh", max_running=2)),
    export(REFRESH_AND_EXPORT, Kind("api_history_refresh_and_export", max_running=2)),
    export(RE_EXPORT, Kind("api_history_re_export", max_running=2)),
]  # fmt: skip
PAGE_ROUTES = [
    Route("GET /dashboard/suggestions", Kind("dashboard_suggestions", max_running=3)),
    Route("POST /dashboard/export", Kind("dashboard_export", max_running=3)),
    Route("GET /dashboard/leads.csv", Kind("dashboard_download", max_running=3, cancellable=True)),
]
LIMITS: list[Limit | Capacity] = [
    window("600/minute", name="general", on="/api/v1/*", exempt=PURCHASE),
    window("5/minute", name="export", on=[EXPORT, REFRESH_AND_EXPORT, RE_EXPORT]),
    window("5/minute", name="ai", on=SUGGEST),
    window("60/minute", name="integrations", per="account", on=INTEGRATIONS),
    window("30/minute", name="connect", per="account", on="POST /api/v1/integrations/:crm/connect"),
    window("60/minute", name="mcp", per="ip", on="POST /mcp"),
    window("10/minute", name="purchase", per="ip", on=PURCHASE),
    Capacity(8, on=SEARCHES, error="lead_query_capacity_busy", retry_after=10),
]


def policy(store: str | Store, **settings: Any) -> Longrun:
    """The demo's `Longrun`. `settings`, such as `clock` or `wait`, go before its own."""
    own: dict[str, Any] = {"jobs_path": "/api/v1/jobs", "header_prefix": "X-SMBSB-"}
    own |= {"evict": "oldest", "key_pattern": "[A-Za-z0-9_-]{8,64}"}
    own |= {"identify": identify, "routes": [*API_ROUTES, *PAGE_ROUTES], "limits": LIMITS}
    own |= {"secret": "as public as the credentials"}  # A real one comes from the environment.
    return Longrun(store, **own | settings)
