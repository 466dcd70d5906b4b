"""A third adapter beside ASGI and WSGI: it serves requests in a `World`."""

from collections.abc import Awaitable, Callable, Iterable

from longrun.core.caller import Caller
from longrun.core.record import Answer, Body
from longrun.http.capture import Capture
from longrun.http.identity import SingleAccount
from longrun.http.rate_limits import with_figures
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

    __slots__ = ("_address", "_body", "_headers", "handler", "job_route", "sender")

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
        self._headers = headers
        self._body = body
        self._address = address

    def raw_headers(self) -> Iterable[tuple[bytes, bytes]]:
        return self._headers.items()

    def raw_query(self) -> bytes:
        return b""

    def mount(self) -> str:
        return ""

    def peer(self) -> str:
        return self._address

    async def receive(self) -> tuple[bytes, bool]:
        return self._body, False

    async def call_app(self, body: Body, hidden: frozenset[bytes], capture: Capture) -> None:
        answer = await self.handler()
        capture.start(answer.status, answer.headers)
        await capture.finish(answer.body[:])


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
        own = {"identify": identify, "clock": self.clock, "on_event": None}
        self._service = Longrun(store, **{**policy._arguments, **own})
        self._engine = self._service._engine
        self._engine.shutdown.is_arranged = True  # A drain at exit would wait on a stopped clock.
        self._plan = self._service._router.plan
        self._handle = self._service._flow.handle
        self.grace = self._service._flow._settings.grace
        self.max_jobs = self._engine.settings.max_jobs

    @property
    def unfinished(self) -> int:
        """The tasks, jobs, slots and unsent steps that it holds."""
        engine = self._engine
        held = (self.tasks, engine.runner.active, engine.leases.runs, engine.leases.slots)
        return sum(map(len, held)) + len(engine.backlog)

    async def serve(self, request: VirtualRequest) -> Answer:
        """Answer a request. Await it in a task of this worker."""
        plan = self._plan(request.method, request.path)
        if plan is None:
            return await request.handler()
        request.runtime = self
        outcome = await self._handle(request, plan)
        if isinstance(outcome, Answer):
            return outcome
        answer = await request.handler()
        await self._engine.pools.release(self, outcome.slots)
        answer.headers = with_figures(answer.headers, outcome.headers)
        return answer

    def kill(self) -> None:
        self.pause()
        crash(self._service, lapse=False)
        super().kill()
