"""longrun for Litestar."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable
from dataclasses import replace
from typing import Any

from litestar import Litestar, asgi
from litestar.concurrency import sync_to_thread
from litestar.exceptions import NotFoundException
from litestar.response import Stream
from litestar.types import Receive, Scope, Send

from longrun import ConfigError, Longrun, current_job
from longrun.asgi import LongrunMiddleware
from longrun.frameworks.litestar import PROBE_PATH
from longrun.frameworks.probe import PROBE

__all__ = ["install"]


def install(app: Litestar, lr: Longrun) -> None:
    """Put longrun around an app. Routes may be registered before or after.

    The app's own middleware and guards run inside longrun, and for `identify` too.
    """
    if not isinstance(app, Litestar):
        raise ConfigError(f"app must be a Litestar app, not a {type(app).__name__}")
    if hasattr(app, "longrun"):
        raise ConfigError("this app has longrun already: keep one install(app, lr)")
    gate = LongrunMiddleware(_Inside(app), lr)
    serve = gate if app.compression_config is None else _compressing(gate, app.compression_config)
    if app.middleware or app.guards:
        app.register(asgi(PROBE_PATH, copy_scope=False)(_inner_end))
    _mend_sync_streams(app)

    # Litestar has no place for middleware around its router, its lifespan and its `before_send`
    # hooks, and those hooks close a handler's database session.
    class Installed(type(app)):  # type: ignore[misc]
        __slots__ = ()
        longrun = lr

        async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
            await serve(scope, receive, send)

    app.__class__ = Installed


class _Inside:
    """The app as it was before `install`."""

    def __init__(self, app: Litestar) -> None:
        self.app = app
        self._call: Any = type(app).__call__

    def __call__(self, scope: Any, receive: Any, send: Any) -> Any:
        return self._call(self.app, scope, receive, send)


async def _inner_end(scope: Scope, receive: Receive, send: Send) -> None:
    own: Any = scope
    if PROBE not in own:
        raise NotFoundException
    await own.pop(PROBE)(scope, receive, send)


def _compressing(gate: LongrunMiddleware, config: Any) -> Any:
    """Litestar compresses on its own routes, where a job's handler sees no `Accept-Encoding`."""
    host = gate._host
    compressed = config.middleware_class(app=gate, config=replace(config, exclude_opt_key=None))

    async def serve(scope: Any, receive: Any, send: Any) -> None:
        app = gate
        if scope["type"] == "http" and host.is_ready:
            mount, path = scope.get("root_path"), scope["path"]
            path = host.site.framework.path_below(mount, path) if mount else path
            plan = host.plan(scope["method"], path)
            if plan and (plan.route or plan.is_jobs_api) and b"range" not in dict(scope["headers"]):
                app = compressed
        await app(scope, receive, send)

    return serve


def _mend_sync_streams(app: Any) -> None:
    """Litestar takes a `ValueError` from a sync stream for its end, and a job would store that."""
    before = app.after_request

    async def after_request(response: Any) -> Any:
        response = response if before is None else await before(response)
        if isinstance(response, Stream) and current_job() is not None:
            pieces: Any = response.iterator
            if callable(pieces) and not isinstance(pieces, Iterable | AsyncIterable):
                pieces = pieces()
            response.iterator = pieces if isinstance(pieces, AsyncIterable) else _on_threads(pieces)
        return response

    app.after_request = after_request


async def _on_threads(pieces: Iterable[Any]) -> AsyncIterator[Any]:
    iterator = iter(pieces)
    while (piece := await sync_to_thread(next, iterator, None)) is not None:
        yield piece
