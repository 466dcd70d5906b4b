"""Sends what an MCP request asks for through the flow that REST requests take."""

from typing import Any
from urllib.parse import quote

from mcp.server import ServerRequestContext
from msgspec.structs import replace

from longrun.asgi.middleware import REPLAN, LongrunMiddleware
from longrun.asgi.types import App, Message, Receive, Scope, Send
from longrun.core.policy import Limit
from longrun.core.stored_job import Snapshot
from longrun.http.request import Headers, Request
from longrun.http.router import NO_PLAN, Plan
from longrun.mcp.exchange import Reply, scope_for
from longrun.mcp.patience import POLL, WORTH_HOLDING, Patience, announced_method
from longrun.mcp.tool import RouteCall

_RELAY = "longrun.relay"  # In the scope of an MCP request.


class Relay:
    """Acts for the caller of one MCP request.

    Args:
        front: Where a request enters the app, which leads to `McpMiddleware`.
        gate: Applies longrun there.
        endpoint: The path that the MCP request came to.
        wait: The longest that it is held.
    """

    _message: Request  # The MCP request.
    _latest: Request  # The last one made for it.

    def __init__(
        self,
        front: App,
        gate: LongrunMiddleware,
        scope: Scope,
        endpoint: str,
        most_bytes: int,
        wait: float,
    ) -> None:
        self.patience = Patience(wait)
        self._front = front
        self._longrun = gate.longrun
        self._host = gate._host
        self._scope = scope
        self._endpoint = endpoint
        self._most_bytes = most_bytes
        self._counted: tuple[Limit, ...] = ()

    async def admit(self, gate: App, receive: Receive, send: Send) -> None:
        """Pass the MCP request through its own limits, and again after a refusal, if it pays."""
        method, tries_again = announced_method(self._scope), True

        def replan(request: Request, plan: Plan) -> Plan:
            if method == POLL:
                plan = self._plan("GET", self.job_call("GET", "0" * 32).path)
            self._message, self._counted = request, plan.limits
            return replace(plan, route=None, is_jobs_api=False, settle=None)

        async def send_unless_held(message: Message) -> None:
            nonlocal tries_again
            if method in WORTH_HOLDING and message["type"] == "http.response.start":
                retry_after = Headers(message.get("headers", ())).get("retry-after")
                tries_again = await self.patience.sits_out(retry_after)
            if not tries_again:
                await send(message)

        while tries_again:
            tries_again = False
            await gate({**self._scope, _RELAY: self, REPLAN: replan}, receive, send_unless_held)

    async def send(
        self, call: RouteCall, *, tool: str | None = None, wait: int = 0, key: str | None = None
    ) -> Reply:
        """Make a request, and count it on each limit that the MCP request was not counted on."""
        tool_limits = self._plan("POST", f"{self._endpoint}/tools/{tool}").limits if tool else ()
        limits = (*tool_limits, *self._plan(call.method, call.path).limits)
        return await self._send(call, (*{it.name: it for it in limits}.values(),), wait, key)

    async def look_again(self, job_id: str, wait: int) -> Reply:
        """Poll within a tool call that has been counted already."""
        return await self._send(self.job_call("GET", job_id), (), wait, None)

    async def read_job(self, job_id: str) -> Snapshot | None:
        """The job that the last request was answered about."""
        request = self._latest
        if request.caller is None:
            return None
        return await self._longrun._engine.read(request.runtime, request.caller.account, job_id)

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
        return self._host.plan(method, path) or NO_PLAN

    async def _send(
        self, call: RouteCall, limits: tuple[Limit, ...], wait: int, key: str | None
    ) -> Reply:
        def replan(request: Request, plan: Plan) -> Plan:
            self._latest = request
            due = tuple(limit for limit in limits if not self._has_counted(limit, request))
            return replace(plan, limits=due, breadths=())

        plan = self._plan(call.method, call.path)
        prefer = f"respond-async, wait={wait}"  # A result is whole, so a stream is not read live.
        headers = {"prefer": prefer} if plan.route or plan.is_jobs_api else {}
        if key is not None:
            headers["idempotency-key"] = key
        reply, scope = Reply(self._most_bytes), scope_for(self._scope, call, headers)
        await reply.take_from(self._front, {**scope, REPLAN: replan}, call.body)
        return reply

    def _has_counted(self, limit: Limit, request: Request) -> bool:
        charges = [(it.name, it.per, it.cost) for it in self._counted]
        if (limit.name, limit.per, limit.cost) not in charges:
            return False
        return not callable(limit.per) or limit.per(request) == limit.per(self._message)


def relay_of(ctx: ServerRequestContext[Any, Any]) -> Relay:
    request: Any = ctx.request
    relay: Relay = request.scope[_RELAY]
    return relay
