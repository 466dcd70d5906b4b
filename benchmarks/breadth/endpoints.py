"""Each kind of request, through each adapter."""

from collections.abc import Awaitable, Callable
from functools import partial

from benchmarks.apps.desk import ADAPTERS, AT_ONCE, Desk, answer_of
from benchmarks.breadth.sizes import KEPT, at_sizes
from benchmarks.harness.bench import STORES
from benchmarks.harness.calling import ORDER, Reply, keyed
from benchmarks.harness.checks import require
from benchmarks.harness.rows import FLAT
from benchmarks.harness.timing import AsyncScript
from benchmarks.workload import RATE, service
from longrun import Capacity, Kind, Limit, Route


class Requests:
    """An account that keeps `size` jobs. Each public method is one step of a row."""

    def __init__(self, store: str, size: int, adapter: str) -> None:
        routes = [Route("POST /orders"), Route("POST /endless", Kind("endless", cancellable=True))]
        limits = [
            Limit(RATE, on="/limited"),
            Limit("1/day", on="/scarce"),
            Capacity(10, on="/pooled"),
        ]
        self._desk = Desk(adapter, service(store, routes=routes, limits=limits, max_finished=size))
        self._size = size
        self._kept: list[Reply] = []
        self._running: Reply | None = None

    async def fill(self) -> None:
        self._kept = [await self._order(number) for number in range(self._size)]
        await self._desk.expect(200, "GET", "/scarce")

    async def stop(self) -> None:
        if self._running:
            await self._desk.cancel(self._running)

    async def limited(self, number: int) -> None:
        reply = await self._desk.expect(200, "GET", "/limited")
        require(reply.header("x-ratelimit-remaining"), "the limit's figures")

    async def refused(self, number: int) -> None:
        await self._desk.expect(429, "GET", "/scarce")

    async def pooled(self, number: int) -> None:
        await self._desk.expect(200, "GET", "/pooled")

    async def first(self, number: int) -> None:
        reply = await self._order(self._size + number)
        require(not reply.header("idempotent-replayed"), "a first answer")

    async def replay(self, number: int) -> None:
        reply = await self._order(number % self._size)
        require(reply.header("idempotent-replayed"), "a replay")

    async def poll_ended(self, number: int) -> None:
        reply = await self._desk.poll(self._kept[number % self._size])
        require(reply.size == 2 * self._size, "the whole answer")

    async def poll_running(self, number: int) -> None:
        self._running = self._running or await self._start()
        await self._desk.poll(self._running, 202)

    async def list_page(self, number: int) -> None:
        reply = await self._desk.expect(200, "GET", "/jobs")
        require(reply.start.count(b'"jobId"') >= KEPT[0], "a page of jobs", reply)

    async def cancel(self, number: int) -> None:
        await self._desk.cancel(await self._start())

    async def _start(self) -> Reply:
        return await self._desk.expect(202, "POST", "/endless", AT_ONCE)

    async def _order(self, number: int) -> Reply:
        headers = [*keyed(number), *answer_of(2 * self._size)]
        return await self._desk.expect(200, "POST", "/orders", headers, ORDER)


async def requests(
    store: str, size: int, adapter: str, step: Callable[[Requests, int], Awaitable[None]]
) -> AsyncScript:
    account = Requests(store, size, adapter)
    await account.fill()
    yield partial(step, account)
    await account.stop()


_STEPS = {
    "request under a limit": (Requests.limited, FLAT),
    "request refused by a limit": (Requests.refused, FLAT),
    "request in a pool": (Requests.pooled, FLAT),
    "first keyed request": (Requests.first, FLAT),
    "replay": (Requests.replay, FLAT),
    "poll of an ended job": (Requests.poll_ended, FLAT),
    "poll of a running job": (Requests.poll_running, FLAT),
    "list, first page": (Requests.list_page, 2 * FLAT),  # A page has 100 jobs at most.
    "202 and cancel": (Requests.cancel, FLAT),
}

ROWS = [
    at_sizes(
        f"{adapter} {name}",
        store,
        partial(requests, adapter=adapter, step=step),
        KEPT,
        "{} jobs".format,
        most,
    )
    for name, (step, most) in _STEPS.items()
    for adapter in ADAPTERS
    for store in STORES
]
