"""A request that is found to match nothing, by a walk whose cost does not grow with the routes."""

from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from starlette.types import Receive, Scope, Send


def passing_on(app: Any, is_asgi: bool, patterns: Iterable[str]) -> Any:
    """It looks at no method, mount or query, and passes on even a path that matches."""
    root: dict[str, Any] = {}
    for pattern in patterns:
        node = root
        for segment in pattern[1:].split("/"):
            node = node.setdefault(segment, {})

    def matches(path: str) -> bool:
        node: Any = root
        for segment in path[1:].split("/"):
            if (node := node.get(segment, node.get("{}"))) is None:
                return False
        return not node

    async def asgi(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            matches(scope["path"])
        await app(scope, receive, send)

    def wsgi(environ: WSGIEnvironment, start_response: StartResponse) -> Any:
        matches(environ["PATH_INFO"])
        return app(environ, start_response)

    return asgi if is_asgi else wsgi
