"""Sends what an MCP request asks for through the flow that REST requests take."""

import copy
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote

from mcp.server import ServerRequestContext
from msgspec.structs import replace

from longrun.asgi import LongrunMiddleware
from longrun.asgi.types import App, Receive, Scope, Send
from longrun.core.policy import Limit
from longrun.core.record import Answer, Record
from longrun.http.flow import Passage
from longrun.http.request import Headers, Request
from longrun.http.router import Plan
from longrun.mcp.exchange import Reply, scope_for
from longrun.mcp.patience import POLL, WORTH_HOLDING, Patience, announced_method
from longrun.mcp.tool import RouteCall

GATE = "longrun.gate"  # In the scope of a tool's request: the middleware that must serve it.
_RELAY = "longrun.relay"  # In the scope of an MCP request.

_NO_PLAN = Plan((), (), (), None, False)


class Relay:
    """Acts for the caller of one MCP request.

    Args:
        front: Where a request enters the app, which leads to `McpMiddleware`.
        gate: The middleware that REST requests pass.
        endpoint: The path that the MCP request came to.
        wait: The longest that it is held.
    """

    _scope: Scope
    _message: Request  # The MCP request.
    _latest: Request  # The last one made for it.

    def __init__(
        self, front: App, gate: LongrunMiddleware, endpoint: str, most_bytes: int, wait: float
    ) -> None:
        self.patience = Patience(wait)
        self._front = front
        self._gate = gate
        self._endpoint = endpoint
        self._most_bytes = most_bytes
        self._longrun = gate.longrun
        self._counted: tuple[Limit, ...] = ()

    async def admit(self, server: App, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the MCP request through its own limits to `server`."""
        method = announced_method(scope)

        async def handle(request: Request, plan: Plan) -> Answer | Passage:
            self._message, self._counted = request, plan.limits
            while True:
                outcome = await self._gate._handle(request, plan)
                if not (method in WORTH_HOLDING and isinstance(outcome, Answer)):
                    return outcome
                if not await self.patience.sits_out(Headers(outcome.headers).get("retry-after")):
                    return outcome

        self._scope = scope
        call = (
            self.job_call("GET", "0" * 32)
            if method == POLL
            else RouteCall(scope["method"].upper(), self._endpoint)
        )
        plan = replace(self._plan(call.method, call.path), route=None, is_jobs_api=False)
        gate = self._gate_with(plan, handle)
        gate.app = server
        await gate({**scope, _RELAY: self}, receive, send)

    async def send(
        self, call: RouteCall, *, tool: str | None = None, wait: int = 0, key: str | None = None
    ) -> Reply:
        """Make a request, and count it on each limit that the MCP request was not counted on."""
        plan = self._plan(call.method, call.path)
        tool_limits = self._plan("POST", f"{self._endpoint}/tools/{tool}").limits if tool else ()
        by_bucket = {limit.name: limit for limit in (*tool_limits, *plan.limits)}
        return await self._send(call, replace(plan, limits=(*by_bucket.values(),)), wait, key)

    async def look_again(self, job_id: str, wait: int) -> Reply:
        """Poll within a tool call that has been counted already."""
        call = self.job_call("GET", job_id)
        plan = replace(self._plan(call.method, call.path), limits=())
        return await self._send(call, plan, wait, None)

    async def read_record(self, job_id: str) -> Record | None:
        """The job that the last request was answered about."""
        request, waiter = self._latest, self._longrun._engine.waiter
        if request.caller is None:
            return None
        return await waiter.read(request.runtime, request.caller.account, job_id)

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

    async def _send(self, call: RouteCall, plan: Plan, wait: int, key: str | None) -> Reply:
        headers = {"prefer": f"wait={wait}"} if plan.route or plan.is_jobs_api else {}
        if key is not None:
            headers["idempotency-key"] = key
        scope = scope_for(self._scope, call, headers)
        scope[GATE] = self._gate_with(plan, self._handle_for_tool)
        reply = Reply(self._most_bytes)
        await reply.take_from(self._front, scope, call.body)
        return reply

    def _gate_with(
        self, plan: Plan, handle: Callable[[Request, Plan], Awaitable[Answer | Passage]]
    ) -> Any:
        """A copy of the middleware for one request, so that REST requests pay nothing for MCP."""
        gate: Any = copy.copy(self._gate)
        gate._plan, gate._handle = lambda method, path: plan, handle
        return gate

    def _handle_for_tool(self, request: Request, plan: Plan) -> Awaitable[Answer | Passage]:
        self._latest = request
        limits = tuple(limit for limit in plan.limits if not self._has_counted(limit, request))
        return self._gate._handle(request, replace(plan, limits=limits, breadths=()))

    def _has_counted(self, limit: Limit, request: Request) -> bool:
        charges = [(it.name, it.per, it.cost) for it in self._counted]
        if (limit.name, limit.per, limit.cost) not in charges:
            return False
        if not callable(limit.per):
            return True
        request.proxies = self._message.proxies  # The function may read the client's address.
        return limit.per(request) == limit.per(self._message)


def relay_of(ctx: ServerRequestContext[Any, Any]) -> Relay:
    request: Any = ctx.request
    relay: Relay = request.scope[_RELAY]
    return relay
