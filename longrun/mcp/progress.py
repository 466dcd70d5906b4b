"""Tells a client how far a job has come, while its tool call is held."""

from typing import Any

from mcp.server import ServerRequestContext

from longrun.mcp.exchange import Reply
from longrun.mcp.relay import Relay

STEP_SECONDS = 1


def wants_progress(ctx: ServerRequestContext[Any, Any]) -> bool:
    return (ctx.meta or {}).get("progress_token") is not None


async def follow(
    ctx: ServerRequestContext[Any, Any], relay: Relay, reply: Reply, deadline: float
) -> Reply:
    """Report on a running job each step, until it ends or the deadline comes."""
    reports = _Reports(ctx)
    while relay.job_status(reply) == "running":
        job = reply.fields or {}
        await reports.send(job)
        if deadline - relay.now() < STEP_SECONDS / 2:
            break
        latest = await relay.look_again(job["jobId"], STEP_SECONDS)
        if relay.job_status(latest) is None:
            break  # The poll failed and the job did not. The caller must not lose its id.
        reply = latest
    return reply


class _Reports:
    """MCP's progress must rise with each report, and a job's may start over in a new phase."""

    def __init__(self, ctx: ServerRequestContext[Any, Any]) -> None:
        self._session = ctx.session
        self._done: float | None = None
        self._earlier_phases = 0.0

    async def send(self, job: dict[str, Any]) -> None:
        progress = job["progress"] or {}
        done, total = progress.get("done") or 0, progress.get("total")
        if self._done is not None and done <= self._done:
            if not 0 < done < self._done:
                return
            self._earlier_phases += self._done
        self._done = done
        await self._session.report_progress(
            self._earlier_phases + done,
            None if total is None else self._earlier_phases + total,
            progress.get("label") or job["phase"],
        )
