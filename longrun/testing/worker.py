"""A third adapter beside ASGI and WSGI: it serves requests in a `World`."""

import copy
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longrun.core.caller import Caller
from longrun.core.checks import seconds
from longrun.core.outcome import Answer
from longrun.engine.job_view import Job
from longrun.engine.run import Run
from longrun.frameworks.host import Host
from longrun.http.capture import Capture
from longrun.http.identity import SingleAccount
from longrun.http.replay import RESUMED
from longrun.http.reply import Download, Live, Reply
from longrun.http.request import Request, Site
from longrun.http.routes import Route
from longrun.http.service import Longrun
from longrun.http.stored_request import StoredRequest
from longrun.stores.protocol import Store
from longrun.testing.faults import crash
from longrun.testing.world import Process, World

Handler = Callable[[], Awaitable[Answer]]


class VirtualRequest(Request):
    """A request from a known caller, which brings the handler that is to answer it.

    Args:
        headers: By lower-case name.
    """

    def __init__(
        self,
        method: str,
        path: str,
        headers: dict[bytes, bytes],
        body: bytes,
        sender: Caller,
        address: str,
        handler: Handler,
    ) -> None:
        self.method = method
        self.path = path
        self.native = {}
        self.header = headers.get
        self.sender = sender
        self.handler = handler
        self.by_name = headers
        self._body = body
        self._address = address

    def scheme(self) -> str:
        return "https"

    def raw_query(self) -> bytes:
        return b""

    def mount(self) -> str:
        return ""

    def peer(self) -> str:
        return self._address

    def plain_data(self) -> dict[str, Any]:
        return {"account": self.sender.account}

    async def receive(self) -> tuple[bytes, bool]:
        return self._body, False


class _VirtualJob(Capture, eq=False):
    async def do(self, run: Run) -> None:
        request: Any = self.request
        answer = await request.handler()
        if not self.is_whole:
            self.start(run, answer.status, answer.headers)
            await self.finish(run, answer.body)


class _Entrance(Struct):
    """A stored request comes back as from a server, with no middleware on its way."""

    runtime: Process
    _host: Host
    _handler: Handler

    @property
    def capture(self) -> type[Capture]:
        return _VirtualJob

    def front(self, site: Site) -> None:
        pass

    def note_origins(self) -> None:
        pass

    def requests(self, site: Site, stored: StoredRequest) -> list[Request]:
        sender = Caller(stored.native["account"])
        parts = (stored.method, stored.path, stored.headers, stored.body, sender, stored.peer)
        outer, inner = (VirtualRequest(*parts, self._handler) for _ in range(2))
        outer.runtime = inner.runtime = self.runtime
        outer.site, inner.site = site, self._host.site
        outer.handler = partial(self._arrive, inner, outer.native)
        return [outer]

    async def _arrive(self, request: Request, native: Any) -> Answer:
        reply = await self._host.flow.resume(request, native[RESUMED], _VirtualJob)
        return Answer(reply.status, reply.headers, await _whole(reply.body))


def _with_on_end(route: Route, on_end: Callable[[Job], object]) -> Route:
    if route.kind.on_end is not None:
        route = copy.copy(route)
        route.kind = copy.copy(route.kind)
        route.kind.on_end = on_end
    return route


async def _whole(body: bytes | Download | Live) -> bytes:
    if isinstance(body, bytes):
        return body
    if not isinstance(body, Download):
        return b"".join([piece async for piece in body])
    pieces = []
    while body:
        pieces.append(await body.next_piece())
    return b"".join(pieces)


class _Sender:
    blocks = False

    def __call__(self, request: VirtualRequest) -> Caller:
        return request.sender


class VirtualWorker(Process):
    """A process that applies a copy of `policy` on `store`.

    The policy's own store, hooks and lookup of credentials are never used.

    Args:
        on_end: Called in place of that of each kind that has one.
    """

    def __init__(
        self,
        world: World,
        policy: Longrun,
        store: Store,
        on_end: Callable[[Job], object] = lambda job: None,
    ) -> None:
        super().__init__(world)
        identify = policy.identify if isinstance(policy.identify, SingleAccount) else _Sender()
        own = {"identify": identify, "clock": self.clock, "on_event": None, "secret": "any" * 9}
        routes = [_with_on_end(route, on_end) for route in policy.routes]
        self._routes = {route.name: route for route in routes}
        self._service = Longrun(store, **{**policy._arguments, **own, "routes": routes})
        self._host = Host(self.serve, self._service)
        self._host.prepare(warn=False)
        self._plan = policy._as_it_stands()._describe  # With the marks of its apps.
        self.grace = policy.grace
        self.drain_seconds = seconds("drain", policy._arguments.get("drain", 25), may_be_zero=True)
        self.max_jobs: int = policy._arguments.get("max_jobs", 1000)

    @property
    def unfinished(self) -> int:
        """The tasks, jobs, slots and unsent steps that it holds."""
        return len(self.tasks) + self._host.engine.count_held()

    async def serve(self, request: VirtualRequest) -> Answer:
        """Answer a request. Await it in a task of this worker."""
        host = self._host
        plan = self._plan(request.method, request.path)
        if plan is None:
            return await request.handler()
        if plan.route is not None and plan.route.kind.on_end is not None:
            plan = replace(plan, route=self._routes[plan.route.name])
        request.runtime, request.site = self, host.site
        outcome = await host.flow.handle(request, plan, host.cors, _VirtualJob)
        if isinstance(outcome, Reply):
            return Answer(outcome.status, outcome.headers, await _whole(outcome.body))
        answer = await request.handler()
        await host.engine.release(self, outcome.slots)
        return Answer(answer.status, outcome.amend(answer.headers), answer.body)

    def take_up_jobs(self, handler: Handler | None) -> None:
        """Look for what other workers leave, and run it with `handler`. `None` stops looking."""
        if handler is None:
            self._host.stop_serving()
        else:
            self._host.serve(_Entrance(self, self._host, handler))

    async def drain(self) -> None:
        """Shut down as for a deploy. Await it in a task of this worker."""
        await self._host.engine.close(self)

    def kill(self) -> None:
        self.pause()
        crash(self._service, lapse=False)
        super().kill()
