"""The demo as an ASGI app."""

from http import HTTPMethod
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp

from longrun.demo import handlers
from longrun.demo.books import Books
from longrun.demo.errors import error_page
from longrun.demo.mcp import TOOLS
from longrun.demo.openapi import document_page
from longrun.demo.policy import policy
from longrun.mcp import McpMiddleware
from longrun.stores import Store

POSTS = {
    "/api/v1/leads/export": handlers.export_leads,
    "/api/v1/email-schedules/{id}/trigger": handlers.trigger_schedule,
    "/api/v1/ai/suggest-categories": handlers.suggest_categories,
    "/api/v1/lead-export-history/refresh": handlers.refresh,
    "/api/v1/lead-export-history/refresh-and-export": handlers.refresh_and_export,
    "/api/v1/lead-export-history/re-export": handlers.re_export,
    "/api/v1/integrations/{crm}/connect": handlers.connect_integration,
    "/api/v1/purchase": handlers.purchase,
}
GETS = {
    "/api/v1/leads": handlers.list_leads,
    "/api/v1/leads/preview": handlers.preview_leads,
    "/api/v1/email-schedules": handlers.list_schedules,
    "/api/v1/export-history": handlers.export_history,
    "/api/v1/me": handlers.me,
    "/dashboard/integrations": handlers.list_integrations,
    "/dashboard/suggestions": handlers.stream_suggestions,
}
FOR_PEOPLE = [
    Route("/", handlers.home),
    Route("/dashboard/export", handlers.export_by_form, methods=["POST"]),
    Route("/dashboard/leads.csv", handlers.download),
]
EVERY_METHOD = [method.value for method in HTTPMethod]
ANY_METHOD = {
    "/api/v1/integrations": handlers.list_integrations,
    "/api/v1/integrations/{below:path}": handlers.list_integrations,
}


def bare_app(database: str | Path) -> Starlette:
    """The API without longrun, with its leads and ledger in the SQLite file `database`."""
    routes = [
        Route(path, handler, methods=methods)
        for methods, table in [(["POST"], POSTS), (["GET"], GETS), (EVERY_METHOD, ANY_METHOD)]
        for path, handler in table.items()
    ]
    api = Starlette(routes=routes + FOR_PEOPLE, exception_handlers={HTTPException: error_page})
    api.state.books = Books(database)
    return api


def create_app(store: str | Store, database: str | Path, **settings: Any) -> ASGIApp:
    """The whole demo. `settings` are those of `Longrun`."""
    lr, api = policy(store, **settings), bare_app(database)
    api.routes.append(Route("/openapi.json", document_page(lr), methods=["GET"]))
    return McpMiddleware(api, lr, TOOLS, name="longrun-demo")
