"""The page's files, and the JSON that it asks for."""

import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from longrun import (
    AsyncJobs,
    JobNotCancellable,
    JobNotFound,
    JobSummary,
    LongrunError,
    Status,
    StoreUnavailable,
)
from longrun.dashboard.guard import Guard

_LISTED, _LISTED_FAILURES = 200, 25  # Each failure's error takes a read of its own.
_COUNTED, _LONGEST_RUNNING = 2000, 10
_PLOTTED = 500
_FAILURES = 6
_CANCEL_WAIT = 2
_STATUS_OF_ERROR = {JobNotFound: 404, JobNotCancellable: 409, StoreUnavailable: 503}


def create_app(jobs: AsyncJobs, secret: str, name: str = "") -> ASGIApp:
    """The dashboard of the store called `name`, at "/<secret>/". It closes `jobs` at its end."""

    async def with_errors(failed: list[JobSummary]) -> list[dict[str, Any]]:
        found = []
        for job in failed:
            with suppress(JobNotFound):
                found.append(JobSummary.as_dict(await jobs.inspect(job.id, account=job.account)))
        return found

    async def about(request: Request) -> Response:
        return _json({"name": name})

    async def overview(request: Request) -> Response:
        running = await jobs.search(status=Status.RUNNING, limit=_COUNTED)
        failed = await jobs.search(status=Status.FAILED, limit=_PLOTTED)
        ended = list(failed)
        for status in (Status.COMPLETED, Status.CANCELLED):
            ended += await jobs.search(status=status, limit=_PLOTTED)
        ended = sorted(ended, key=lambda job: -job.started_at)[:_PLOTTED]
        failed.sort(key=lambda job: -job.started_at - job.elapsed)
        failures = await with_errors(failed[:_FAILURES])
        points = [[job.id, job.kind, job.status, job.elapsed * 1000] for job in ended]
        since = ended[-1].as_dict()["startedAt"] if ended else None
        fields = {"failures": failures, "ended": points, "since": since, "running": len(running)}
        longest = [job.as_dict() for job in running[::-1][:_LONGEST_RUNNING]]
        return _json({**fields, "hasMore": len(running) == _COUNTED, "longest": longest})

    async def listed(request: Request) -> Response:
        names = ("account", "kind", "status", "key")
        filters: Any = {it: request.query_params.get(it) or None for it in names}
        if before := request.query_params.get("before"):
            try:
                filters["older_than"] = max(time.time() - float(before), 1e-6)
            except ValueError:
                return _json({"message": "before must be a time in epoch seconds"}, 400)
        are_failures = filters["status"] == Status.FAILED
        most = _LISTED_FAILURES if are_failures else _LISTED
        found = await jobs.search(limit=most + 1, **filters)
        page, older = found[:most], found[most - 1].started_at if len(found) > most else None
        rows = await with_errors(page) if are_failures else [job.as_dict() for job in page]
        return _json({"jobs": rows, "before": older})

    async def show(request: Request) -> Response:
        return _json((await jobs.inspect(request.path_params["id"])).as_dict())

    async def cancel(request: Request) -> Response:
        job = await jobs.inspect(request.path_params["id"])
        await jobs.cancel(job.id, account=job.account, wait=_CANCEL_WAIT)
        return await show(request)

    async def abandon(request: Request) -> Response:
        return _json((await jobs.abandon(request.path_params["id"])).as_dict())

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        yield
        await jobs.aclose()

    routes = [
        Route("/api/about", about),
        Route("/api/overview", overview),
        Route("/api/jobs", listed),
        Route("/api/jobs/{id}", show),
        Route("/api/jobs/{id}/cancel", cancel, methods=["POST"]),
        Route("/api/jobs/{id}/abandon", abandon, methods=["POST"]),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("assets"), html=True)),
    ]
    app = Starlette(
        routes=[Mount(f"/{secret}", routes=routes)],
        exception_handlers={LongrunError: _explain},
        lifespan=lifespan,
    )
    return Guard(app, secret)


async def _explain(request: Request, error: Exception) -> Response:
    status = next((it for kind, it in _STATUS_OF_ERROR.items() if isinstance(error, kind)), 400)
    return _json({"message": str(error)}, status)


def _json(fields: dict[str, Any], status: int = 200) -> Response:
    # In ASCII, which any text from a store fits into.
    return Response(json.dumps(fields), status, media_type="application/json")
