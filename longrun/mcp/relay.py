"""Sends what an MCP request asks for through the flow that REST requests take."""

import copy
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from mcp.server import ServerRequestContext
from msgspec.structs import replace

from longrun.asgi import LongrunMiddleware
from longrun.asgi.types import App, Scope
from longrun.core.caller import Caller
from longrun.core.policy import Limit
from longrun.core.record import Answer, Record
from longrun.http.flow import Passage
from longrun.http.request import Request
from longrun.http.router import Plan
from longrun.mcp.exchange import Reply, scope_for
from longrun.mcp.tool import RouteCall
from longrun.runtime.loops import current_runtime

GATE = "longrun.gate"  # In the scope of a tool's request: the middleware that must serve it.
RELAY = "longrun.relay"  # In the scope of an MCP request.

_NO_PLAN = Plan((), (), (), None, False)


class Relay:
    """Acts for the caller of one MCP request.

    Args:
        front: Where a request enters the app, which leads to `McpMiddleware`.
        gate: The middleware that REST requests pass.
        scope: Of the MCP request.
        endpoint: The path that it came to.
    """

    def __init__(
        self, front: App, gate: LongrunMiddleware, scope: Scope, endpoint: str, most_bytes: int
    ) -> None:
        self._front = front
        self._gate = gate
        self._scope = scope
        self._endpoint = endpoint
        self._most_bytes = most_bytes
        self._longrun = gate.longrun
        self._caller: Caller | None = None

    async def send(
        self, call: RouteCall, *, tool: str | None = None, wait: int = 0, key: str | None = None
    ) -> Reply:
        """Make a request, and count it on each limit that the MCP request was not counted on."""
        plan = self._plan(call.method, call.path)
        tool_limits = self._plan("POST", f"{self._endpoint}/tools/{tool}").limits if tool else ()
        limits = self._uncounted((*tool_limits, *plan.limits))
        return await self._send(call, replace(plan, limits=limits, breadths=()), wait, key)

    async def look_again(self, job_id: str, wait: int) -> Reply:
        """Poll within a tool call that has been counted already."""
        call = self.job_call("GET", job_id)
        plan = replace(self._plan(call.method, call.path), limits=(), breadths=())
        return await self._send(call, plan, wait, None)

    async def read_record(self, job_id: str) -> Record | None:
        """The job that the last request was answered about."""
        if self._caller is None:
            return None
        waiter = self._longrun._engine.waiter
        return await waiter.read(current_runtime(), self._caller.account, job_id)

    def now(self) -> float:
        return self._longrun._engine.clock.waits.now()

    def job_call(self, method: str, job_id: str) -> RouteCall:
        return RouteCall(method, f"{self._longrun.jobs_path}/{job_id}")

    def status_url(self, job_id: str) -> str:
        return quote(scope_for(self._scope, self.job_call("GET", job_id), {})["path"])

    def job_id(self, reply: Reply) -> str | None:
        return reply.headers.get(f"{self._longrun.header_prefix}Job-Id")

    def job_status(self, reply: Reply) -> str | None:
        return reply.headers.get(f"{self._longrun.header_prefix}Job-Status")

    def _plan(self, method: str, path: str) -> Plan:
        return self._longrun._router.plan(method, path) or _NO_PLAN

    def _uncounted(self, limits: Iterable[Limit]) -> tuple[Limit, ...]:
        # A `per` function may have found no bucket, or another one, for the MCP request.
        counted = [it for it in self._plan("POST", self._endpoint).limits if not callable(it.per)]
        return tuple({it.name: it for it in limits if it not in counted}.values())

    async def _send(self, call: RouteCall, plan: Plan, wait: int, key: str | None) -> Reply:
        headers = {"prefer": f"wait={wait}"} if plan.route or plan.is_jobs_api else {}
        if key is not None:
            headers["idempotency-key"] = key
        scope = scope_for(self._scope, call, headers)
        del scope[RELAY]
        scope[GATE] = gate = copy.copy(self._gate)
        gate._plan = lambda method, path: plan
        gate._handle = self._handle
        reply = Reply(self._most_bytes)
        await reply.take_from(self._front, scope, call.body)
        return reply

    async def _handle(self, request: Request, plan: Plan) -> Answer | Passage:
        outcome = await self._gate._handle(request, plan)
        self._caller = request.caller
        return outcome


def relay_of(ctx: ServerRequestContext[Any, Any]) -> Relay:
    request: Any = ctx.request
    relay: Relay = request.scope[RELAY]
    return relay
