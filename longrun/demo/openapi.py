"""The demo's /openapi.json. It declares the handlers alone, and `describe` adds the rest."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from starlette.responses import JSONResponse

from longrun import Longrun
from longrun.demo import fields
from longrun.openapi import describe

Json = dict[str, Any]


class Operation(NamedTuple):
    name: str
    gives: str  # "csv", "events", or the fields of a JSON object.
    takes: type[Struct] | None = None
    refusals: tuple[int, ...] = ()  # Beside those of a wrong credential, body or query.
    credential: str | None = "bearer"


OPERATIONS = {
    "POST /api/v1/leads/export": Operation("export_leads", "csv", fields.Export, (402,)),
    "POST /api/v1/email-schedules/{id}/trigger": Operation(
        "trigger_schedule", "id name lastSent timesSent digest", fields.Work, (404,)
    ),
    "POST /api/v1/ai/suggest-categories": Operation(
        "suggest_categories", "categories", fields.Suggestion
    ),
    "POST /api/v1/lead-export-history/refresh": Operation(
        "refresh", "exportId refreshed", fields.PastExport, (404,)
    ),
    "POST /api/v1/lead-export-history/refresh-and-export": Operation(
        "refresh_and_export", "csv", fields.PastExport, (404,)
    ),
    "POST /api/v1/lead-export-history/re-export": Operation(
        "re_export", "csv", fields.PastExport, (404,)
    ),
    "GET /api/v1/leads": Operation("list_leads", "leads", fields.Search),
    "GET /api/v1/leads/preview": Operation("preview_leads", "categories"),
    "GET /api/v1/email-schedules": Operation("list_schedules", "schedules"),
    "GET /api/v1/export-history": Operation("list_exports", "exports"),
    "GET /api/v1/me": Operation("get_account", "account credits"),
    "GET /api/v1/integrations": Operation("list_integrations", "integrations"),
    "POST /api/v1/integrations/{crm}/connect": Operation("connect_integration", "crm connected"),
    "GET /dashboard/integrations": Operation("show_dashboard", "integrations", credential="cookie"),
    "GET /dashboard/suggestions": Operation(
        "stream_suggestions", "events", fields.Suggestion, credential="cookie"
    ),
    "POST /api/v1/purchase": Operation(
        "quote_credits", "credits priceCents", fields.Purchase, credential=None
    ),
}
_REFUSALS = {
    400: "`invalid_request`: A field is wrong.",
    401: "`unauthorized`: The credential is missing or unknown.",
    402: "`insufficient_credits`: The account cannot pay. The key stays free.",
    404: "`not_found`: The account has no such thing.",
    413: f"`request_too_large`: The body is over {fields.LARGEST_BODY} bytes.",
}
_ERROR = {"application/json": {"schema": {"$ref": "#/components/schemas/LongrunError"}}}


def document_page(lr: Longrun) -> JSONResponse:
    paths: Json = {}
    for route, operation in OPERATIONS.items():
        method, path = route.split()
        paths.setdefault(path, {})[method.lower()] = _declared(method, path, operation)
    schemes = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "cookie": {"type": "apiKey", "in": "cookie", "name": "session"},
    }
    spec = {
        "openapi": "3.1.0",
        "info": {"title": "longrun's lead-export demo", "version": "1"},
        "paths": paths,
        "components": {"securitySchemes": schemes},
    }
    return JSONResponse(describe(spec, lr))


def _declared(method: str, path: str, operation: Operation) -> Json:
    parameters = [
        {"name": it[1:-1], "in": "path", "required": True, "schema": {"type": "string"}}
        for it in path.split("/")
        if it.startswith("{")
    ]
    refusals = [*operation.refusals, *([401] if operation.credential else [])]
    declared: Json = {
        "operationId": operation.name,
        "summary": operation.name.replace("_", " ").capitalize(),
        "security": [{operation.credential: []}] if operation.credential else [],
        "parameters": parameters,
    }
    if operation.takes is not None:
        schema = msgspec.json.schema(operation.takes)["$defs"][operation.takes.__name__]
        if method == "GET":
            refusals += [400]
            parameters += [
                {"name": name, "in": "query", "schema": field}
                for name, field in schema["properties"].items()
            ]
        else:
            refusals += [400, 413]
            declared["requestBody"] = {"content": {"application/json": {"schema": schema}}}
    declared["responses"] = {
        "200": {"description": "Done.", "content": _content(operation.gives)},
        **{str(it): {"description": _REFUSALS[it], "content": _ERROR} for it in sorted(refusals)},
    }
    return declared


def _content(gives: str) -> Json:
    if text := {"csv": "text/csv", "events": "text/event-stream"}.get(gives):
        return {text: {"schema": {"type": "string"}}}
    return {"application/json": {"schema": {"type": "object", "required": gives.split()}}}
