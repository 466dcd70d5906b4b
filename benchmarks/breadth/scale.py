"""More routes, more accounts and more workers."""

from functools import partial

from benchmarks.apps import shop
from benchmarks.apps.calling import ORDER, keyed
from benchmarks.apps.desk import ADAPTERS, ASGI, open_desk
from benchmarks.apps.workload import RATE
from benchmarks.harness import MEMORY, REDIS, SQLITE, STORES, Trial, scaling, share
from benchmarks.harness.results import Figure
from benchmarks.harness.turns import Found, Row
from benchmarks.sockets.wrk import rates_and_tails, under_load
from longrun import Limit, Route, bearer_token


async def many_routes(adapter: str, action: str, trial: Trial, size: int) -> None:
    patterns = [f"POST /api/things{number}/{{id}}/export" for number in range(size)]
    routes, limits = list(map(Route, patterns)), [Limit(RATE, on=it) for it in patterns]
    desk = await open_desk(trial.store, adapter, routes=routes, limits=limits)

    async def request(number: int) -> None:
        reply = await desk.expect(200, "POST", f"/api/things{number % size}/{number}/{action}")
        assert bool(reply.headers) == (action == "export"), "headers belong on longrun's routes"

    await trial.time(request)


async def many_accounts(trial: Trial, size: int) -> None:
    """Each account has a job and a bucket before the timing starts."""
    identify = bearer_token({f"token-{number}": f"account-{number}" for number in range(size)})
    routes, limits = [Route("POST /orders")], [Limit(RATE, on="/orders")]
    desk = await open_desk(trial.store, ASGI, identify=identify, routes=routes, limits=limits)

    async def order(number: int) -> None:
        # A prime stride visits all, far apart.
        caller = {"authorization": f"Bearer token-{number * 7919 % size}"}
        reply = await desk.expect(200, "POST", "/orders", keyed(number) | caller, ORDER)
        if number >= size:
            await desk.poll(reply, 200, caller)

    await share(order, range(size), callers=200)
    await trial.time(lambda number: order(size + number))


def _workers(store: str) -> Row:
    def figures(found: Found) -> list[Figure]:
        rates, tails = rates_and_tails(found)
        return [Figure(work, store, "per second", rates[work]) for work in found] + [
            Figure(f"{work}, 99th percentile", store, "seconds", tails[work]) for work in found
        ]

    load = partial(under_load, shop.under_longrun)
    sides = {f"keyed requests from wrk, workers: {n}": partial(load, workers=n) for n in (1, 2, 4)}
    return Row("one to four workers", store, sides, figures, 3, turn_seconds=1, pauses=False)


_ROUTES = ((5, 500), "routes and limits")
_ACCOUNTS = "ASGI keyed request under a limit, and its poll"

ROWS = [
    scaling(f"{adapter} {work}", MEMORY, partial(many_routes, adapter, action), *_ROUTES)
    for work, action in {"job under a limit": "export", "unmatched request": "rename"}.items()
    for adapter in ADAPTERS
]
ROWS += [scaling(_ACCOUNTS, store, many_accounts, (10, 100_000), "accounts") for store in STORES]
ROWS += [_workers(SQLITE), _workers(REDIS)]
