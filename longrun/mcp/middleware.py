"""`McpMiddleware`: longrun's ASGI middleware, with an MCP endpoint behind its limits."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from mcp_types import CallToolRequestParams

from longrun.asgi.middleware import REPLAN, LongrunMiddleware
from longrun.asgi.types import App, Receive, Scope, Send
from longrun.core import checks
from longrun.core.checks import Duration
from longrun.core.errors import ConfigError
from longrun.core.patterns import split_path
from longrun.http.service import Longrun
from longrun.mcp.relay import Relay
from longrun.mcp.tasks import add_tasks
from longrun.mcp.tool import Tool
from longrun.mcp.toolbox import Toolbox

# Room for longrun's own answers, which a tool must be able to read.
_SMALLEST_RESULT_LIMIT = 16 << 10
_ONLY_ONE = "McpMiddleware takes the place of LongrunMiddleware: remove that one"


class McpMiddleware:
    """Does all that `LongrunMiddleware` does, and serves `tools` and `get_job` over MCP.

    Args:
        path: Of the streamable HTTP endpoint. A limit on `{path}/tools/*` counts tool calls.
        name: The server's name, as clients show it.
        instructions: Tells a model how to use the tools.
        wait: The longest that a tool call is held. Most clients give up at 60 s.
        max_result_bytes: A larger answer is left to be downloaded over REST. The SDK's client
            drops a streamed message of over 1 MiB, and JSON is sent both as text and as data.
        allowed_origins: The web pages that may call the endpoint. By default, none.
    """

    def __init__(
        self,
        app: App,
        longrun: Longrun,
        tools: Iterable[Tool] = (),
        *,
        path: str = "/mcp",
        name: str = "longrun",
        instructions: str | None = None,
        wait: Duration = 50,
        max_result_bytes: int = 256 << 10,
        allowed_origins: str | Iterable[str] = (),
    ) -> None:
        if isinstance(app, LongrunMiddleware):
            raise ConfigError(_ONLY_ONE)
        if not isinstance(path, str) or not path.startswith("/") or not split_path(path):
            raise ConfigError(f"path must be a path such as '/mcp', not {path!r}")
        self.app = app
        self._path = path.rstrip("/")
        own_paths = (self._path, f"{self._path}/tools/*")
        self._gate = LongrunMiddleware(app, longrun, own_paths=own_paths)
        self._most_bytes = max(
            checks.count("max_result_bytes", max_result_bytes), _SMALLEST_RESULT_LIMIT
        )
        origins = [allowed_origins] if isinstance(allowed_origins, str) else allowed_origins
        self._security = TransportSecuritySettings(
            validate_host=False, allowed_origins=[it.strip().rstrip("/") for it in origins]
        )
        self._wait = checks.seconds("wait", wait, may_be_zero=True)
        toolbox = Toolbox(longrun, tools, self._wait)
        self._server: Server[Any] = Server(
            name, instructions=instructions, on_list_tools=toolbox.list_tools
        )
        self._server.add_request_handler("tools/call", CallToolRequestParams, toolbox.call_tool)
        add_tasks(self._server)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and REPLAN not in scope and self._is_endpoint(scope):
            relay = Relay(
                self._front(scope), self._gate, scope, self._path, self._most_bytes, self._wait
            )
            await relay.admit(partial(self._gate, app=self._serve_message), receive, send)
        else:
            await self._gate(scope, receive, send)

    async def _serve_message(self, scope: Scope, receive: Receive, send: Send) -> None:
        # With no session, any process can serve any call, and the app needs no lifespan.
        transport = StreamableHTTPSessionManager(
            self._server, stateless=True, security_settings=self._security
        )
        async with transport.run():
            await transport.handle_request(scope, receive, send)

    def _is_endpoint(self, scope: Scope) -> bool:
        mount = (scope.get("root_path") or "").rstrip("/")
        return scope["path"].rstrip("/") in (self._path, mount + self._path)

    def _front(self, scope: Scope) -> App:
        """Where `add_middleware` installed this, a tool's request meets all other middleware."""
        app: Any = scope.get("app")
        installed = [it.cls for it in getattr(app, "user_middleware", ())]
        if type(self) not in installed:
            return self
        if LongrunMiddleware in installed:
            raise ConfigError(_ONLY_ONE)
        return app  # type: ignore[no-any-return]
