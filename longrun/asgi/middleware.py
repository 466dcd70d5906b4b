"""Moves bytes between an ASGI server, the request flow and the app."""

import asyncio
import inspect
from collections.abc import Awaitable

from longrun.asgi.lifespan import Lifespan
from longrun.asgi.request import AsgiRequest
from longrun.asgi.types import App, Message, Receive, Scope, Send
from longrun.core.errors import ConfigError
from longrun.core.record import Answer
from longrun.frameworks import job_context
from longrun.frameworks.site import Site
from longrun.http.cors import Cors, is_cross_origin
from longrun.http.flow import Passage
from longrun.http.rate_limits import with_figures
from longrun.http.service import Longrun, check_longrun
from longrun.runtime.base import Runtime
from longrun.runtime.command_line import NEEDS_SHARED_STORE, asks_for_several_workers
from longrun.runtime.spool import CHUNK_BYTES, read_chunk


class LongrunMiddleware:
    """Wraps an ASGI app. CORS and compression middleware go outside it."""

    def __init__(self, app: App, longrun: Longrun) -> None:
        self.app = app
        self.longrun = check_longrun(longrun)
        if callable(app) and "start_response" in inspect.signature(app).parameters:
            raise ConfigError("this is a WSGI app: use longrun.wsgi.LongrunMiddleware")
        if longrun._engine.serves_one_process and asks_for_several_workers():
            raise ConfigError(NEEDS_SHARED_STORE)
        self._plan = longrun._router.plan
        self._handle = longrun._flow.handle
        self._pools = longrun._engine.pools
        self._lifespan = Lifespan(app, longrun._engine)
        self._site = Site(app, longrun)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            app = self._serve_lifespan if scope["type"] == "lifespan" else self.app
            return await app(scope, receive, send)
        site = self._site
        if not site.is_ready:
            site.prepare(scope)
        # uvicorn passes on a method in lower case, and Django takes it for the real one.
        method, path = scope["method"].upper(), scope["path"]
        if mount := scope.get("root_path"):
            path = site.framework.path_below(mount, path)
        plan = self._plan(method, path)
        if plan is None:
            return await self.app(scope, receive, send)

        request = AsgiRequest(self.app, scope, receive, method, path)
        request.site = site
        if plan.route is not None and not self._lifespan.will_drain:
            self._lifespan.drain_on_signals(request.runtime)
        context = job_context() if plan.route is not None else None
        handling = self._handle(request, plan)
        outcome = await (asyncio.create_task(handling, context=context) if context else handling)
        if isinstance(outcome, Answer):
            return await _send_answer(request.runtime, outcome, send)
        if outcome.headers and is_cross_origin(request):
            send = _exposing(site.cors, send)
        if outcome.slots:
            return await self._pass_with_slots(request.runtime, outcome, scope, receive, send)
        return await self.app(scope, receive, _adding_figures(outcome, send))

    async def _serve_lifespan(self, scope: Scope, receive: Receive, send: Send) -> None:
        sent = []

        async def send_after_check(message: Message) -> None:
            if message["type"] == "lifespan.startup.complete":  # Start-up may add routes.
                self._site.prepare(scope)
            sent.append(message)
            await send(message)

        try:
            await self._lifespan.serve(scope, receive, send_after_check)
        except ConfigError as error:
            if not sent:
                await send({"type": "lifespan.startup.failed", "message": f"longrun: {error}"})
            raise

    async def _pass_with_slots(
        self, runtime: Runtime, passage: Passage, scope: Scope, receive: Receive, send: Send
    ) -> None:
        send_on = _adding_figures(passage, send)

        async def send_and_release(message: Message) -> None:
            # Before the last byte, so that the caller's next request finds the slot free.
            if message["type"] == "http.response.body" and not message.get("more_body"):
                await self._pools.release(runtime, passage.slots)
            await send_on(message)

        try:
            await self.app(scope, receive, send_and_release)
        finally:
            await self._pools.release(runtime, passage.slots)


def _exposing(cors: Cors, send: Send) -> Send:
    def send_exposing(message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            message = {**message, "headers": cors.exposing(message.get("headers", ()))}
        return send(message)

    return send_exposing


def _adding_figures(passage: Passage, send: Send) -> Send:
    figures = passage.headers

    def send_with_figures(message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            message = {**message, "headers": with_figures(message.get("headers", ()), figures)}
        return send(message)

    return send_with_figures if figures else send


async def _send_answer(runtime: Runtime, answer: Answer, send: Send) -> None:
    headers, body = answer.headers, answer.body
    if answer.reason:  # A WSGI app's answer, whose names may have capitals.
        headers = [(name.lower(), value) for name, value in headers]
    await send({"type": "http.response.start", "status": answer.status, "headers": headers})
    if len(body) <= CHUNK_BYTES and isinstance(body, bytes):
        await send({"type": "http.response.body", "body": body})
        return
    for offset in range(0, len(body), CHUNK_BYTES):
        chunk, more = await read_chunk(runtime, body, offset), offset + CHUNK_BYTES < len(body)
        await send({"type": "http.response.body", "body": chunk, "more_body": more})
