"""A tool's arguments fill placeholders that are part of a segment."""

import pytest

from longrun.mcp import Tool
from longrun.mcp.tool import BadArgument


@pytest.mark.parametrize(
    "route",
    ["/v{v:int}/{name}.{format}", "/v<int:v>/<name>.<any(csv,gz):format>", "/v{v}/:name.:format"],
)
def test_each_placeholder_is_an_argument(route):
    tool = Tool("export", f"GET {route}")
    assert tool.schema["required"] == ["v", "name", "format"]
    assert tool.call_for({"v": 2, "name": "a.tar", "format": "gz"}).path == "/v2/a.tar.gz"


@pytest.mark.parametrize("format", [None, "", "a/b", "tar.gz", "csv\n"])
def test_a_value_that_the_route_would_read_otherwise_is_refused(format):
    with pytest.raises(BadArgument, match="format"):
        Tool("export", "GET /{name}.{format}").call_for({"name": "a", "format": format})
