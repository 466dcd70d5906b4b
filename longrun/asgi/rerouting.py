"""For middleware inside longrun that rewrites a path or a method, as to pick a tenant.

A request that it leads to other rules is turned back before the router, and comes in again as it
was sent, with those rules. So a key still tells tenants apart, and a job has the middleware.
"""

from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from longrun.asgi.middleware import REPLAN
from longrun.asgi.request import AsgiRequest
from longrun.asgi.types import Message, Receive, Scope, Send
from longrun.core.outcome import Header
from longrun.frameworks.host import Host
from longrun.frameworks.probe import PROBE, WATCH, answer_nothing, answer_of
from longrun.http.pages.urls import PAGE_MARK
from longrun.http.rate_limits import RATE_HEADERS
from longrun.http.replay import RESUMED
from longrun.http.router import NO_PLAN, Plan


class Rerouter:
    """Stands just outside longrun's middleware."""

    def __init__(self, app: Any) -> None:
        self.app = app
        self._host: Host = getattr(app, "_gate", app)._host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if RESUMED in scope and (replay := scope[RESUMED].replay).host is self._host:
            scope[REPLAN] = partial(_as_at_first, replay.stored.mount, replay.stored.path)
        if scope["type"] != "http" or REPLAN in scope or RESUMED in scope:
            await self.app(scope, receive, send)
            return
        watch = scope[WATCH] = _Watch(self._host, id(scope), send)
        await self.app(scope, receive, watch.send)
        if watch.plan is not None:
            is_prefixed = watch.plan.is_jobs_api or (
                watch.plan.route is not None and await self._has_polls_too(watch)
            )
            again = {**watch.scope, REPLAN: partial(watch.replan, is_prefixed)}
            await self.app(again, watch.receive_again, watch.send_again)

    async def _has_polls_too(self, watch: "_Watch") -> bool:
        """Whether the prefix that was taken off this path would be taken off a poll's."""
        host, sent, found = self._host, watch.scope["path"], []
        if sent == watch.path or not sent.endswith(watch.path):
            return False
        poll = f"{host.jobs_path}/{'0' * 32}"
        path = sent.removesuffix(watch.path) + poll

        async def inner_end(scope: Scope, receive: Receive, send: Send) -> None:
            found.append(_path_of(host, scope))
            await answer_nothing(send)

        request = AsgiRequest(host.site, dict(watch.scope), watch.receive_again, "GET", poll)
        own = {"method": "GET", "path": path, "raw_path": path.encode(), PROBE: inner_end}
        with suppress(Exception):  # The request itself will show what is wrong.
            await answer_of(self.app.app, request, own)
        watch.unread[:0] = request.peeked or ()
        return found == [poll]


class _Watch:
    """One request, from where longrun lets it pass to where it would reach the router."""

    scope: Scope  # As it was let pass.
    path: str  # As it was rewritten.
    plan: Plan | None = None  # Once it has been turned back.
    _is_through = False

    def __init__(self, host: Host, scope_id: int, send: Send) -> None:
        self._host = host
        self._scope_id = scope_id
        self._send = send

    def begin(self, scope: Scope, receive: Receive) -> Receive:
        """The `receive` for the middleware. Jobs and probes have copies of the scope."""
        if id(scope) != self._scope_id:
            del scope[WATCH]
            return receive
        self.scope = {**scope, "state": {**scope.get("state", {})}}
        del self.scope[WATCH]
        self._receive: Receive = receive
        self.unread: list[Message] = []
        return self._receive_and_keep

    def turns_back(self, scope: Scope) -> bool:
        host, sent = self._host, self.scope
        if (
            scope["path"] != sent["path"]
            or scope["method"] != sent["method"]
            or scope.get("root_path") != sent.get("root_path")
        ):
            self.path, sent_path = _path_of(host, scope), _path_of(host, sent)
            self._had = host.plan(sent["method"].upper(), sent_path) or NO_PLAN
            method, query = scope["method"].upper(), sent.get("query_string", b"")
            plan = host.plan(method, self.path) or NO_PLAN
            if PAGE_MARK in query:
                of_page, sent["query_string"] = host.plan_of_page(method, self.path, query)
                plan = of_page or NO_PLAN
            is_ours = plan.is_jobs_api and sent_path.endswith(self.path)
            is_stricter = {*plan.limits, *plan.pools} - {*self._had.limits, *self._had.pools}
            if is_ours or (not plan.is_jobs_api and (plan.route or is_stricter)):
                self.plan, self._figures = plan, list[Header]()
                return True
        self._is_through = True
        self.unread.clear()
        return False

    def replan(self, is_prefixed: bool, request: AsgiRequest, _: Plan) -> Plan:
        """Less the limits that have counted it already."""
        plan = self.plan
        assert plan is not None
        if is_prefixed:
            request.prefix, request.path = request.path.removesuffix(self.path), self.path
        new = [at for at, it in enumerate(plan.limits) if it not in self._had.limits]
        return replace(
            plan,
            limits=tuple(plan.limits[at] for at in new),
            breadths=plan.breadths and tuple(plan.breadths[at] for at in new),
            settle=None,  # It would go by the path as it was sent.
        )

    async def send(self, message: Message) -> None:
        if self.plan is None:
            await self._send(message)
        else:
            self._figures += [it for it in message.get("headers", ()) if it[0] in RATE_HEADERS]

    async def send_again(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = [*message.get("headers", ())]
            has_figures = any(name in RATE_HEADERS for name, _ in headers)
            message = {**message, "headers": headers if has_figures else headers + self._figures}
        await self._send(message)

    async def receive_again(self) -> Message:
        return self.unread.pop(0) if self.unread else await self._receive()

    async def _receive_and_keep(self) -> Message:
        message: Message = await self._receive()
        if not self._is_through:
            self.unread.append(message)
        return message


def _as_at_first(mount: str, path: str, request: AsgiRequest, plan: Plan) -> Plan:
    if request.mount() + request.path == mount + path:
        request.prefix, request.path = mount.removeprefix(request.mount()), path
    return plan


def _path_of(host: Host, scope: Scope) -> str:
    mount, path = scope.get("root_path"), str(scope["path"])
    return host.site.framework.path_below(mount, path) if mount else path
