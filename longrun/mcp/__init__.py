"""An app's routes as MCP tools, under the same limits, caps and keys as REST."""

from importlib.util import find_spec

from longrun.core.errors import MissingExtra

if find_spec("mcp") is None:
    raise MissingExtra("longrun.mcp", "mcp")

from longrun.mcp.middleware import McpMiddleware
from longrun.mcp.tool import Tool

__all__ = ["McpMiddleware", "Tool"]
