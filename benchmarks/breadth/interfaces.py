"""MCP and the client."""

import json
import re
from functools import partial

from benchmarks.apps.calling import Reply, call_asgi, started
from benchmarks.apps.desk import asgi_app
from benchmarks.apps.workload import service
from benchmarks.harness import STORES, Trial, scaling
from benchmarks.reach.following import CLIENTS, echoes
from longrun import Route
from longrun.mcp import McpMiddleware, Tool

_ARGUMENTS = {"type": "object", "properties": {"note": {"type": "string"}}}


async def tool_calls(tool: str, trial: Trial, size: int) -> None:
    """The server's side of a call: the SDK's client would take most of the time."""
    longrun = service(trial.store, routes=[Route("POST /orders")])
    tools = [Tool("order", "POST /orders", arguments=_ARGUMENTS)]
    app = await started(McpMiddleware(asgi_app, longrun, tools))

    async def call(name: str, **arguments: str) -> Reply:
        params = {"name": name, "arguments": arguments}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        reply = await call_asgi(app, "POST", "/mcp", body=json.dumps(message).encode())
        assert b'"status":"completed"' in reply.start, reply
        return reply

    order = partial(call, "order", note="x" * size)
    (job_id,) = re.findall(r'"longrun/jobId":"([^"]+)"', (await order()).start.decode())
    if tool == "get_job":
        await trial.time(lambda _: call("get_job", jobId=job_id))
    else:
        await trial.time(lambda number: order(idempotency_key=f"key-{number:08}"))


_SIDES = {
    "MCP tool call": partial(tool_calls, "order"),
    "MCP get_job": partial(tool_calls, "get_job"),
    **{f"{it}.request on a job route": partial(echoes, CLIENTS[it], "/echo") for it in CLIENTS},
}

ROWS = [scaling(it, store, _SIDES[it], (100, 1000), "bytes") for it in _SIDES for store in STORES]
