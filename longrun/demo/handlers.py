"""The demo's routes. They are ordinary handlers, which report progress and may take steps."""

import csv
import io
import json
import math
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TypeVar

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from longrun import astep, current_job, progress
from longrun.demo import books, dashboard, fields
from longrun.demo.accounts import SESSIONS, caller_of
from longrun.demo.errors import ApiError

COLUMNS = ("id", "name", "category", "city", "phone", "email")
CENTS_A_CREDIT = 2
_STEPS_A_SECOND = 10
T = TypeVar("T")


async def export_leads(request: Request) -> Response:
    account, asked = _account(request), await fields.from_body(request, fields.Export)
    order, job = (account, asked.limit, asked.max_credits), current_job()
    if job and job.attempt == 1:  # Only a 402 that comes before any step leaves the key free.
        await _ask(request, books.choose, *order)
    export_id, charged = await astep("charge", _ask, request, books.charge, *order)
    export = await _ask(request, books.past_export, account, export_id)
    return await _as_csv(export._replace(charged=charged), asked.seconds)


async def re_export(request: Request) -> Response:
    return await _as_csv(*await _past_export(request))


async def refresh(request: Request) -> Response:
    export, seconds = await _past_export(request)
    refreshed = await _refresh(request, export, seconds)
    return JSONResponse({"exportId": export.id, "refreshed": refreshed})


async def refresh_and_export(request: Request) -> Response:
    export, seconds = await _past_export(request)
    await _refresh(request, export, seconds / 2)
    return await _as_csv(export, seconds / 2)


async def trigger_schedule(request: Request) -> Response:
    account, asked = _account(request), await fields.from_body(request, fields.Work)
    await _ask(request, books.schedule, account, request.path_params["id"])
    leads = await _ask(request, books.search, "", 50)
    digest = [it["name"] async for it in _paced(leads, asked.seconds, "composing", "Listing leads")]
    sent = await _ask(request, books.mark_sent, account, request.path_params["id"])
    return JSONResponse({**sent, "digest": digest})


async def suggest_categories(request: Request) -> Response:
    _account(request)
    asked = await fields.from_body(request, fields.Suggestion)
    ranked = await _ask(request, books.categories, asked.query)
    weighed = [it async for it in _paced(ranked, asked.seconds, "ranking", "Ranking categories")]
    return JSONResponse({"categories": weighed[:3]})


async def stream_suggestions(request: Request) -> Response:
    _account(request)
    asked = fields.from_query(request, fields.Suggestion)
    ranked = await _ask(request, books.categories, asked.query)
    paced = _paced(ranked, asked.seconds, "ranking", "Ranking categories")
    events = (f"data: {json.dumps(category)}\n\n" async for category in paced)
    return StreamingResponse(events, media_type="text/event-stream")


async def list_leads(request: Request) -> Response:
    _account(request)
    asked = fields.from_query(request, fields.Search)
    return JSONResponse({"leads": await _ask(request, books.search, asked.category, asked.limit)})


async def preview_leads(request: Request) -> Response:
    _account(request)
    return JSONResponse({"categories": await _ask(request, books.categories)})


async def list_schedules(request: Request) -> Response:
    return JSONResponse({"schedules": await _ask(request, books.schedules, _account(request))})


async def export_history(request: Request) -> Response:
    return JSONResponse({"exports": await _ask(request, books.history, _account(request))})


async def me(request: Request) -> Response:
    account = _account(request)
    credits = await _ask(request, books.credits, account)
    return JSONResponse({"account": account, "credits": credits})


async def list_integrations(request: Request) -> Response:
    connected = await _ask(request, books.connections, _account(request))
    return JSONResponse({"integrations": connected})


async def connect_integration(request: Request) -> Response:
    crm = request.path_params["crm"].lower()
    await _ask(request, books.connect, _account(request), crm)
    return JSONResponse({"crm": crm, "connected": True})


async def purchase(request: Request) -> Response:
    """A quote: the demo takes no money."""
    asked = await fields.from_body(request, fields.Purchase)
    return JSONResponse({"credits": asked.credits, "priceCents": asked.credits * CENTS_A_CREDIT})


async def home(request: Request) -> Response:
    account = SESSIONS[dashboard.session_of(request)]
    return dashboard.page(request, await _ask(request, books.credits, account))


async def export_by_form(request: Request) -> Response:
    account = _account(request)
    try:
        asked = await fields.from_form(request, fields.Export)
        export_id, charged = await _ask(
            request, books.charge, account, asked.limit, asked.max_credits
        )
    except ApiError as error:
        return dashboard.back_with(f"Nothing was exported. {error.detail}")
    export = await _ask(request, books.past_export, account, export_id)
    leads = [it async for it in _paced(export.leads, asked.seconds, "exporting", "Exporting leads")]
    return dashboard.back_with(f"Exported {len(leads):,} leads for {charged:,} credits.")


async def download(request: Request) -> Response:
    account, asked = _account(request), fields.from_query(request, fields.PastExport)
    export = await _ask(request, books.past_export, account, asked.export_id)
    return await _as_csv(export, asked.seconds)


def _account(request: Request) -> str:
    caller = caller_of(request.scope["path"], request.headers, request.cookies)
    if caller is None:
        message = "Send a known bearer credential; or on the dashboard, a session cookie."
        raise ApiError(401, "unauthorized", message)
    return caller.account


async def _ask(request: Request, step: Callable[..., T], *args: object) -> T:
    ledger: books.Books = request.app.state.books
    return await run_in_threadpool(ledger.run, step, *args)


async def _past_export(request: Request) -> tuple[books.Exported, float]:
    account, asked = _account(request), await fields.from_body(request, fields.PastExport)
    return await _ask(request, books.past_export, account, asked.export_id), asked.seconds


async def _refresh(request: Request, export: books.Exported, seconds: float) -> int:
    checks = _paced(export.leads, seconds, "refreshing", "Checking leads")
    reachable = [lead async for lead in checks if lead["email"]]
    await _ask(request, books.mark_refreshed, export.id)
    return len(reachable)


async def _as_csv(export: books.Exported, seconds: float) -> Response:
    total, pages = len(export.leads), max(1, math.ceil(seconds * _STEPS_A_SECOND))

    async def write(page: int) -> str:
        start, end = total * page // pages, total * (page + 1) // pages
        progress(start, total, label="Exporting leads", phase="exporting")
        await anyio.sleep(seconds / pages)
        text = io.StringIO()
        csv.DictWriter(text, COLUMNS, lineterminator="\n").writerows(export.leads[start:end])
        progress(end)
        return text.getvalue()

    # A worker that is stopped hands the export over between two pages.
    lines = [await astep(f"page {it}", write, it, repeatable=True) for it in range(pages)]
    headers = {
        "Content-Disposition": f'attachment; filename="leads-{export.id}.csv"',
        "X-Credits-Charged": str(export.charged),
    }
    return Response(
        "".join([",".join(COLUMNS), "\n", *lines]), media_type="text/csv", headers=headers
    )


async def _paced(items: Sequence[T], seconds: float, phase: str, label: str) -> AsyncIterator[T]:
    """Hand out `items` evenly over `seconds`, and report progress."""
    started, total, done = anyio.current_time(), len(items), 0
    steps = max(1, math.ceil(seconds * _STEPS_A_SECOND))
    progress(0, total, label=label, phase=phase)
    for step in range(1, steps + 1):
        await anyio.sleep_until(started + seconds * step / steps)
        due = total * step // steps
        for item in items[done:due]:
            yield item
        progress(done := due)
