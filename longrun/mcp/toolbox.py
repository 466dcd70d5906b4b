"""Answers `tools/list` and `tools/call`."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server import ServerRequestContext

from longrun.core.errors import ConfigError, InvalidKey
from longrun.core.idempotency import KEY_RULE, parse_key
from longrun.http.routes import Route
from longrun.http.service import Longrun
from longrun.mcp.progress import STEP_SECONDS, follow, wants_progress
from longrun.mcp.relay import relay_of
from longrun.mcp.results import error_result, result_of
from longrun.mcp.tasks import takes_tasks, task_of
from longrun.mcp.tool import BadArgument, Tool

_KEY = {
    "type": "string",
    "description": f"Makes a repeat of this call safe: the work runs once. {KEY_RULE}.",
}
_JOB_ID = {"type": "string", "description": "The jobId that another tool gave."}
_GET_JOB = (
    "Fetch the result of work that another tool left running. "
    "While the work runs, the result has the status 'running'."
)


class Toolbox:
    def __init__(self, longrun: Longrun, tools: Iterable[Tool], wait: float) -> None:
        self._longrun = longrun
        self._wait = wait
        self._get_job = Tool(
            "get_job",
            f"GET {longrun.jobs_path}/{{jobId}}",
            _GET_JOB,
            arguments={"type": "object", "properties": {"jobId": _JOB_ID}},
        )
        self._tools: dict[str, Tool] = {}
        for tool in (*tools, self._get_job):
            if not isinstance(tool, Tool):
                raise ConfigError(f"tools must be a list of Tool(...), but it has {tool!r}")
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise ConfigError(f"there are two tools named '{tool.name}': rename yours")
            plan = longrun._declared.describe(tool.method, tool.path)
            self._listing(tool, plan.route if plan else None)  # So that a mistake shows now.

    @cached_property
    def _routes(self) -> dict[str, Route | None]:
        """Found at the first call, since an app may gain marked routes until it starts."""
        applies_to = self._longrun._as_it_stands().applies_to
        return {name: applies_to(it.method, it.path)[0] for name, it in self._tools.items()}

    async def list_tools(self, *_: object) -> types.ListToolsResult:
        listed = [self._listing(tool, self._routes[name]) for name, tool in self._tools.items()]
        return types.ListToolsResult(tools=listed)

    async def call_tool(
        self, ctx: ServerRequestContext[Any, Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | dict[str, Any]:
        tool = self._tools.get(params.name)
        if tool is None:
            message = f"There is no tool {params.name!r}. There are: {', '.join(self._tools)}."
            raise MCPError(types.INVALID_PARAMS, message)
        arguments = dict(params.arguments or {})
        names = self._own_arguments(tool, self._routes[tool.name])
        own = {name: arguments.pop(name, None) for name in names}
        may_be_task = tool is not self._get_job and takes_tasks(ctx)
        usual_wait = 0 if tool is self._get_job else STEP_SECONDS if may_be_task else math.inf
        try:
            call = tool.call_for(arguments)
            wait = math.ceil(min(_seconds(own.get("wait"), usual_wait), self._longest_wait(tool)))
            key = None if own.get("idempotency_key") is None else str(own["idempotency_key"])
            key = None if key is None else parse_key(key)
        except BadArgument as error:
            return error_result("invalid_argument", str(error))
        except InvalidKey as error:
            return error_result("invalid_idempotency_key", str(error))

        relay = relay_of(ctx)
        if wants_progress(ctx) and self._longrun.poll_wait > 0:
            deadline = relay.now() + wait
            reply = await relay.send(call, tool=tool.name, wait=0, key=key)
            reply = await follow(ctx, relay, reply, deadline)
        else:
            reply = await relay.send(call, tool=tool.name, wait=wait, key=key)
        is_running = relay.job_status(reply) == "running"
        if is_running and may_be_task and (task := await task_of(reply, relay)):
            return {"resultType": "task", **task}
        return result_of(reply, relay)

    def _longest_wait(self, tool: Tool) -> float:
        is_poll = tool is self._get_job
        return min(self._wait, self._longrun.poll_wait if is_poll else self._longrun.wait)

    def _own_arguments(self, tool: Tool, route: Route | None) -> dict[str, Any]:
        """The arguments that are for longrun, and not for the route."""
        most = f"{self._longest_wait(tool):g}"
        wait = {
            "type": "number",
            "minimum": 0,
            "description": f"How many seconds to wait for the work to end, up to {most}.",
        }
        if tool is self._get_job:
            return {"wait": wait}
        return {"idempotency_key": _KEY, "wait": wait} if route else {}

    def _listing(self, tool: Tool, route: Route | None) -> types.Tool:
        own, schema = self._own_arguments(tool, route), dict(tool.schema)
        for name in own.keys() & schema["properties"].keys():
            raise ConfigError(f"the argument '{name}' of the tool '{tool.name}' is longrun's own")
        schema["properties"] = {**schema["properties"], **own}
        if route and route.require_key:
            schema["required"] = [*schema["required"], "idempotency_key"]
        only_reads = tool.method in ("GET", "HEAD")
        return types.Tool(
            name=tool.name,
            description=tool.description or f"{tool.method} {tool.path}",
            input_schema=schema,
            annotations=types.ToolAnnotations(read_only_hint=only_reads),
        )


def _seconds(value: Any, default: float) -> float:
    if value is None:
        return default
    try:
        seconds = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        seconds = math.nan
    if not seconds >= 0:
        raise BadArgument("wait must be a number of seconds, 0 or more.")
    return seconds
