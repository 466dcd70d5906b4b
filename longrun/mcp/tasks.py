"""The Tasks extension: a job is a task of the same id."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from mcp import MCPError, Method
from mcp.server import Server, ServerRequestContext
from mcp.server.mcpserver import require_client_extension
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, RequestParams, Result
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ConfigDict

from longrun.core.claim import parse_job_id
from longrun.core.errors import StoreUnavailable
from longrun.core.stored_job import Snapshot
from longrun.engine.progress import progress_of
from longrun.mcp.exchange import Reply
from longrun.mcp.relay import Relay, relay_of
from longrun.mcp.results import result_of

EXTENSION = "io.modelcontextprotocol/tasks"
_TASK_STATUS = {"running": "working", "cancelled": "cancelled"}


class _TaskParams(RequestParams):
    task_id: str


class _TaskResult(Result):
    model_config = ConfigDict(extra="allow")


def add_tasks(server: Server[Any]) -> None:
    server.extensions[EXTENSION] = {}
    method = partial(Method, params_type=_TaskParams, result_type=_TaskResult, name_param="taskId")
    server.add_method(method("tasks/get"), _get)
    server.add_method(method("tasks/update"), partial(_acknowledge, "GET"))  # Jobs take no input.
    server.add_method(method("tasks/cancel"), partial(_acknowledge, "DELETE"))


def takes_tasks(ctx: ServerRequestContext[Any, Any]) -> bool:
    capabilities = ctx.session.client_capabilities
    declared = capabilities and capabilities.extensions
    return ctx.protocol_version in MODERN_PROTOCOL_VERSIONS and EXTENSION in (declared or ())


async def task_of(reply: Reply, relay: Relay) -> dict[str, Any] | None:
    """The task that a 202 or a poll is about; `None` if the store cannot say when it began."""
    try:
        job = await relay.read_job(relay.job_id(reply) or "")
    except StoreUnavailable:
        return None
    if job is None:
        return None
    # A tool's error is a result like any other: MCP's "failed" is for errors of the protocol.
    status = _TASK_STATUS.get(relay.job_status(reply) or "", "completed")
    task = {
        "taskId": job.claim.id,
        "status": status,
        "createdAt": _iso_time(job.started_at),
        "lastUpdatedAt": _iso_time(job.started_at + job.elapsed),
        "ttlMs": int((job.elapsed + job.claim.keep) * 1000),
    }
    if status == "working":
        task["pollIntervalMs"] = int(reply.headers["retry-after"]) * 1000
        task["statusMessage"] = _progress_in_words(job)
    elif status == "completed":
        result = result_of(reply, relay)
        task["result"] = result.model_dump(by_alias=True, mode="json", exclude_none=True)
    return task


async def _get(ctx: ServerRequestContext[Any, Any], params: _TaskParams) -> _TaskResult:
    relay = relay_of(ctx)
    while (task := await task_of(await _ask("GET", ctx, params), relay)) is None:
        if not await relay.patience.sits_out("1"):
            raise MCPError(INTERNAL_ERROR, "The job store cannot be reached. Ask again shortly.")
    return _TaskResult(**task)


async def _acknowledge(
    method: str, ctx: ServerRequestContext[Any, Any], params: _TaskParams
) -> _TaskResult:
    await _ask(method, ctx, params)
    return _TaskResult()


async def _ask(method: str, ctx: ServerRequestContext[Any, Any], params: _TaskParams) -> Reply:
    require_client_extension(ctx, EXTENSION)
    relay, job_id = relay_of(ctx), parse_job_id(params.task_id)
    if job_id is None:
        raise MCPError(INVALID_PARAMS, "A taskId is 32 hex digits.")
    while True:
        reply = await relay.send(relay.job_call(method, job_id))
        # A job that may not be cancelled is named too, and MCP wants that request acknowledged.
        if relay.job_id(reply) and (relay.job_status(reply) or reply.status == 405):
            return reply
        if not await relay.patience.sits_out(reply.headers.get("retry-after")):
            break
    refusal = result_of(reply, relay).structured_content or {}
    code = INVALID_PARAMS if reply.status == 404 else INTERNAL_ERROR
    raise MCPError(code, str(refusal.get("message", "The request was refused.")), refusal)


def _iso_time(epoch_seconds: float) -> str:
    moment = datetime.fromtimestamp(epoch_seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _progress_in_words(job: Snapshot) -> str:
    phase, progress = progress_of(job)
    if progress is None:
        return phase
    counts = " of ".join(str(it) for it in (progress.done, progress.total) if it is not None)
    return (progress.label or phase) + (f": {counts}" if progress.done is not None else "")
