"""A third adapter beside ASGI and WSGI: it serves requests in a `World`."""

from collections.abc import Awaitable, Callable
from typing import Any

from longrun.core.caller import Caller
from longrun.core.outcome import Answer
from longrun.engine.run import Run
from longrun.frameworks.host import Host
from longrun.http.capture import Capture
from longrun.http.identity import SingleAccount
from longrun.http.reply import Download, Live, Reply
from longrun.http.request import Request
from longrun.http.service import Longrun
from longrun.stores.protocol import Store
from longrun.testing.faults import crash
from longrun.testing.world import Process, World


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
        handler: Callable[[], Awaitable[Answer]],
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

    async def receive(self) -> tuple[bytes, bool]:
        return self._body, False


class _VirtualJob(Capture, eq=False):
    async def do(self, run: Run) -> None:
        request: Any = self.request
        answer = await request.handler()
        self.start(run, answer.status, answer.headers)
        await self.finish(run, answer.body)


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

    The policy's own store, `on_event` hook and lookup of credentials are never used.
    """

    def __init__(self, world: World, policy: Longrun, store: Store) -> None:
        super().__init__(world)
        identify = policy.identify if isinstance(policy.identify, SingleAccount) else _Sender()
        own = {"identify": identify, "clock": self.clock, "on_event": None, "secret": "any"}
        self._service = Longrun(store, **{**policy._arguments, **own})
        self._host = Host(self.serve, self._service)
        self._host.prepare(warn=False)
        self._plan = policy._as_it_stands()._describe  # With the marks of its apps.
        self.grace = policy.grace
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
        request.runtime, request.site = self, host.site
        outcome = await host.flow.handle(request, plan, host.cors, _VirtualJob)
        if isinstance(outcome, Reply):
            return Answer(outcome.status, outcome.headers, await _whole(outcome.body))
        answer = await request.handler()
        await host.engine.release(self, outcome.slots)
        return Answer(answer.status, outcome.amend(answer.headers), answer.body)

    def kill(self) -> None:
        self.pause()
        crash(self._service, lapse=False)
        super().kill()
