"""Moves bytes between an ASGI server, the request flow and the app."""

# Or each request would work out the annotations of the functions that are made for it.
from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from functools import partial

from longrun.asgi.entrance import AsgiEntrance
from longrun.asgi.job import AsgiJob
from longrun.asgi.lifespan import serve_lifespan
from longrun.asgi.request import AsgiRequest
from longrun.asgi.types import App, Message, Receive, Scope, Send
from longrun.core.errors import ConfigError
from longrun.frameworks.host import Host
from longrun.http.flow import Passage
from longrun.http.pages.urls import PAGE_MARK
from longrun.http.replay import RESUMED
from longrun.http.reply import Download, Reply
from longrun.http.router import NO_PLAN
from longrun.http.service import Longrun
from longrun.runtime.signatures import parameters_of

# In a scope: a function from the request and its plan to the plan that is to apply. MCP sets it.
REPLAN = "longrun.replan"
# uvicorn and hypercorn close an idle connection after 5 s, just as such a caller comes back on it.
_RETRY_AS_KEEP_ALIVE_ENDS = (b"retry-after", b"5")


class LongrunMiddleware:
    """Wraps an ASGI app. Compression middleware goes outside it."""

    def __init__(self, app: App, longrun: Longrun, *, own_paths: Sequence[str] = ()) -> None:
        self.app = app
        self.longrun = longrun
        self._host = Host(app, longrun, own_paths)
        if callable(app) and "start_response" in parameters_of(app):
            raise ConfigError("this is a WSGI app: use longrun.wsgi.LongrunMiddleware")

    async def __call__(
        self, scope: Scope, receive: Receive, send: Send, app: App | None = None
    ) -> None:
        """`app` answers in place of the wrapped one, unless longrun does."""
        host, app = self._host, app or self.app
        if scope["type"] != "http":
            if scope["type"] == "lifespan":
                return await serve_lifespan(
                    app, host, AsgiEntrance(self, scope), scope, receive, send
                )
            return await app(scope, receive, send)
        if not host.is_ready:
            host.prepare(scope)
            host.serve(AsgiEntrance(self, scope))
            # The interpreter's exit would be too late to drain: uvicorn dies of the signal.
            host.engine.drain_on_stop_signal(before_the_server=True)
        # uvicorn passes on a method in lower case, and Django takes it for the real one.
        method, path = scope["method"].upper(), scope["path"]
        framework = host.site.framework
        if mount := framework.own_mount or scope.get("root_path"):
            scope["root_path"], path = mount, framework.path_below(mount, path)
        if host.route_tables != host.tables_as_read:
            host.learn_late_routes()
        plan = host.plan(method, path)
        if (query := scope.get("query_string")) and PAGE_MARK in query:
            plan, scope["query_string"] = host.plan_of_page(method, path, query)
        if plan is None and REPLAN not in scope and RESUMED not in scope:
            return await app(scope, receive, send)

        request = AsgiRequest(host.site, scope, receive, method, path)
        if REPLAN in scope:
            plan = scope.pop(REPLAN)(request, plan or NO_PLAN)
        if plan is None or RESUMED in scope:
            if scope[RESUMED].replay.host is not host:
                return await app(scope, receive, send)
            reply = await host.flow.resume(request, scope.pop(RESUMED), AsgiJob)
            return await _send_reply(request, reply, send)
        if host.may_have_siblings:
            await host.check_alone(request.runtime)
        try:
            outcome = await host.flow.handle(request, plan, host.cors, AsgiJob)
        except BaseException as error:
            if request.runtime.was_aborted(error):
                with request.runtime.shield(), suppress(Exception):  # The caller may have gone.
                    if last := await host.flow.parting_reply(request):
                        await _send_reply(request, last, send)
            raise
        if isinstance(outcome, Reply):
            return await _send_reply(request, outcome, send, host.engine.is_open)
        if request.peeked:
            receive = request.receive_again
        if outcome.figures:
            send = _amending(outcome, send)
        if not outcome.slots:
            return await app(scope, receive, send)
        release = partial(host.engine.release, request.runtime, outcome.slots)
        try:
            return await app(scope, receive, _releasing(release, send))
        finally:
            await release()


def _releasing(release: Callable[[], Awaitable[None]], send: Send) -> Send:
    async def release_and_send(message: Message) -> None:
        # Before the last byte, so that the caller's next request finds the slot free.
        if message["type"] == "http.response.body" and not message.get("more_body"):
            await release()
        await send(message)

    return release_and_send


def _amending(passage: Passage, send: Send) -> Send:
    def send_amended(message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            message = {**message}
            message["headers"] = passage.amend(message.get("headers", ()))
        return send(message)

    return send_amended


async def _send_reply(request: AsgiRequest, reply: Reply, send: Send, stays: bool = True) -> None:
    headers, body = reply.headers, reply.body
    if reply.reason:  # A WSGI app's answer, whose names may have capitals.
        headers = [(name.lower(), value) for name, value in headers]
    # uvicorn misses a connection that it accepts as it stops, and then waits while that is in use.
    is_last = not stays or (reply.status > 200 and _RETRY_AS_KEEP_ALIVE_ENDS in headers)
    if is_last and request.native.get("http_version") == "1.1":
        headers.append((b"connection", b"close"))
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    if isinstance(body, bytes):
        await send({"type": "http.response.body", "body": body})
    elif isinstance(body, Download):
        while body:
            piece = await body.next_piece()
            await send({"type": "http.response.body", "body": piece, "more_body": bool(body)})
    else:
        async with aclosing(body):
            async for piece in body:
                await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body", "body": b""})
