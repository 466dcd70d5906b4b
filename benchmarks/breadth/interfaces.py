"""MCP and the client."""

import json
import re
from functools import partial

from benchmarks.apps.desk import asgi_app
from benchmarks.breadth.sizes import at_sizes
from benchmarks.harness.bench import STORES
from benchmarks.harness.calling import Reply, call_asgi
from benchmarks.harness.checks import require
from benchmarks.harness.results import FORMATS
from benchmarks.harness.timing import AsyncScript
from benchmarks.reach.following import CLIENTS, echoes
from benchmarks.workload import service
from longrun import Route
from longrun.mcp import McpMiddleware, Tool

_SIZES = (100, 1000)
_ARGUMENTS = {"type": "object", "properties": {"note": {"type": "string"}}}


async def tool_calls(store: str, size: int, tool: str) -> AsyncScript:
    """The server's side of a call: the SDK's client would take most of the time."""
    longrun = service(store, routes=[Route("POST /orders")])
    app = McpMiddleware(asgi_app, longrun, [Tool("order", "POST /orders", arguments=_ARGUMENTS)])

    async def call(name: str, **arguments: str) -> Reply:
        params = {"name": name, "arguments": arguments}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        reply = await call_asgi(app, "POST", "/mcp", body=json.dumps(message).encode())
        require(b'"status":"completed"' in reply.start, "the tool's result", reply)
        return reply

    order = partial(call, "order", note="x" * size)
    (job_id,) = re.findall(r'"longrun/jobId":"(\w+)"', (await order()).start.decode())
    if tool == "get_job":
        yield lambda _: call("get_job", jobId=job_id)
    else:
        yield lambda number: order(idempotency_key=f"key-{number:08}")


_SCRIPTS = {
    "MCP tool call": partial(tool_calls, tool="order"),
    "MCP get_job": partial(tool_calls, tool="get_job"),
    **{
        f"{name}.request on a job route": partial(echoes, connect=connect, path="/echo")
        for name, connect in CLIENTS.items()
    },
}

ROWS = [
    at_sizes(work, store, script, _SIZES, FORMATS["bytes"])
    for work, script in _SCRIPTS.items()
    for store in STORES
]
