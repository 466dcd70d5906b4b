"""More routes, more accounts and more workers."""

from functools import partial

from benchmarks.apps.desk import ADAPTERS, ASGI, Desk
from benchmarks.breadth.sizes import at_sizes
from benchmarks.harness.bench import MEMORY, REDIS, SQLITE, STORES, Bench, Experiment, kind_of
from benchmarks.harness.calling import ORDER, keyed
from benchmarks.harness.checks import require
from benchmarks.harness.processes import uvicorn
from benchmarks.harness.results import Figure, Result
from benchmarks.harness.timing import AsyncScript, share
from benchmarks.sockets import shop
from benchmarks.sockets.wrk import load, require_replay
from benchmarks.workload import RATE, service
from longrun import Limit, Route, bearer_token


async def many_routes(store: str, size: int, adapter: str, matched: bool) -> AsyncScript:
    patterns = [f"POST /api/things{number}/{{id}}/export" for number in range(size)]
    routes, limits = map(Route, patterns), [Limit(RATE, on=pattern) for pattern in patterns]
    desk = Desk(adapter, service(store, routes=list(routes), limits=limits))
    action = "export" if matched else "rename"

    async def request(number: int) -> None:
        reply = await desk.expect(200, "POST", f"/api/things{number % size}/{number}/{action}")
        require(bool(reply.headers) == matched, "longrun's headers on its own routes only")

    yield request


async def many_accounts(store: str, size: int) -> AsyncScript:
    """Each account has a job and a bucket before the timing starts."""
    tokens = {f"token-{number}": f"account-{number}" for number in range(size)}
    policy = {"routes": [Route("POST /orders")], "limits": [Limit(RATE, on="/orders")]}
    desk = Desk(ASGI, service(store, identify=bearer_token(tokens), **policy))

    async def order(number: int, poll: bool = True) -> None:
        token = f"token-{number * 7919 % size}"  # A prime stride visits all, far apart.
        reply = await desk.expect(200, "POST", "/orders", keyed(number), ORDER, token=token)
        if poll:
            await desk.poll(reply, token=token)

    await share(partial(order, poll=False), range(size), callers=200)
    yield lambda number: order(size + number)


def workers(bench: Bench, store: str) -> list[Result]:
    results: list[Result] = []
    for count in (1, 2, 4):
        with uvicorn(shop.under_longrun, store, workers=count) as server:
            require_replay(server)
            load(server, seconds=1)
            runs = [load(server, seconds=1) for _ in range(bench.size(3, quick=1))]
        work, kind = f"keyed requests from wrk, workers: {count}", kind_of(store)
        results.append(Figure(work, kind, "per second", [run.per_second for run in runs]))
        results.append(Figure(f"{work}, 99th percentile", kind, "seconds", [it.p99 for it in runs]))
    return results


ROWS = [
    *(
        at_sizes(
            f"{adapter} {work}",
            MEMORY,
            partial(many_routes, adapter=adapter, matched=matched),
            (5, 500),
            "{} routes and limits".format,
        )
        for work, matched in {"job under a limit": True, "unmatched request": False}.items()
        for adapter in ADAPTERS
    ),
    *(
        at_sizes(
            "ASGI keyed request under a limit, and its poll",
            store,
            many_accounts,
            (10, 100_000),
            "{:,} accounts".format,
            quick_sizes=(10, 2000),
        )
        for store in STORES
    ),
    *(Experiment("one to four workers", store, workers) for store in (SQLITE, REDIS)),
]
