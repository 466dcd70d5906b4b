"""A first keyed request under three limits, with its store 1 ms away."""

import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from benchmarks.apps.calling import ORDER, call_asgi, keyed, started
from benchmarks.apps.workload import PERIOD, QUOTA, Orders, assert_counted, service
from benchmarks.floors.flows import KeyedRequests
from benchmarks.floors.limits import limited_asgi
from benchmarks.harness import FLOOR, POSTGRES, REDIS, Store, Trial, settled
from benchmarks.harness.distance import Network
from benchmarks.harness.results import Figure, Ratio, Result
from benchmarks.harness.stores import empty_stores
from benchmarks.harness.turns import Found, Row
from benchmarks.peers.keyed_requests import idemkit_on_postgres, with_idemkit
from benchmarks.peers.limited_requests import slowapi_limiter
from longrun import Limit, Route
from longrun.asgi import LongrunMiddleware

_WORK = "keyed request under three limits, 1 ms away"
_RATES = [f"{QUOTA}/{PERIOD.days + more} days" for more in range(3)]
# Gives the row's own store, or a new one of another kind, behind the proxy.
Reach = Callable[[str], Store]


async def with_longrun(orders: Orders, kind: str, reach: Reach) -> Any:
    pers = ("ip", "account", "credential")
    limits = [Limit(rate, per=per) for rate, per in zip(_RATES, pers, strict=True)]
    longrun = service(reach(kind), routes=[Route("POST /orders")], limits=limits)
    return LongrunMiddleware(orders.starlette(), longrun)


async def with_slowapi_and_idemkit(orders: Orders, kind: str, reach: Reach) -> Any:
    """slowapi cannot count on PostgreSQL, so there it has a Redis that is as far away."""
    keys = reach(kind)
    limited = slowapi_limiter(keys if kind == REDIS else reach(REDIS)).limit(";".join(_RATES))
    wrap = with_idemkit if kind == REDIS else idemkit_on_postgres
    return await settled(wrap(orders, keys, decorate=limited))


async def floor(orders: Orders, kind: str, reach: Reach) -> Any:
    """The same three trips, with one bucket for the three."""
    store = reach(kind)
    return await limited_asgi(KeyedRequests(orders.starlette(), store), store)


async def requests(build: Callable[[Orders, str, Reach], Awaitable[Any]], trial: Trial) -> None:
    """Each turn's sample is a request's wall time, CPU time and round trips."""
    network, orders, costs = Network(), Orders(), []

    def reach(kind: str) -> Store:
        is_own = kind == trial.store.kind
        store = trial.store if is_own else next(stack.enter_context(empty_stores(kind)))
        return stack.enter_context(network.to(store))

    def metered(turns: Iterable[object]) -> Iterator[object]:
        for turn in turns:
            runs, cpu, trips = orders.runs, time.process_time(), network.trips
            yield turn
            runs = orders.runs - runs
            costs.append(((time.process_time() - cpu) / runs, (network.trips - trips) / runs))

    with ExitStack() as stack:
        app, trial.turns = await build(orders, trial.store.kind, reach), metered(trial.turns)
        post = partial(call_asgi, await started(app), "POST", "/orders", body=ORDER)
        steps = await trial.time(lambda number: post(keyed(number)))
        assert_counted(steps + 1, (await post(keyed(steps))).header("x-ratelimit-remaining"))
        assert (await post(keyed(steps))).start == b'{"order":%d}' % (steps + 1)
        assert orders.runs == steps + 1
    trial.found[:] = [(wall, *cost) for wall, cost in zip(trial.found, costs, strict=True)]


def _conclude(store: str, found: Found) -> list[Result]:
    wall, cpu, trips = (
        {side: [sample[at] for sample in samples] for side, samples in found.items()}
        for at in range(3)
    )
    results: list[Result] = [Ratio(_WORK, store, "seconds", wall, 2)]
    for side in found:
        most = 3.1 if side == "longrun" else None  # A sweep now and then is no request's.
        results.append(Figure(f"{_WORK}: CPU time, {side}", store, "seconds", cpu[side]))
        results.append(Figure(f"{_WORK}: round trips, {side}", store, "count", trips[side], most))
    return results


_SIDES = {
    "longrun": partial(requests, with_longrun),
    "slowapi with idemkit": partial(requests, with_slowapi_and_idemkit),
    FLOOR: partial(requests, floor),
}

ROWS = [
    Row(_WORK, it, _SIDES, partial(_conclude, it), rounds=9, turn_seconds=0.3)
    for it in (REDIS, POSTGRES)
]
