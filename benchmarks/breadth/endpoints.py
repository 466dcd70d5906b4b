"""Each kind of request, through each adapter."""

from functools import partial

from benchmarks.apps.calling import ORDER, Reply, keyed
from benchmarks.apps.desk import ADAPTERS, answer_of, open_desk
from benchmarks.apps.workload import RATE
from benchmarks.breadth.calls import KEPT
from benchmarks.harness import FLAT, STORES, Trial, scaling
from longrun import Capacity, Kind, Limit, Route

_ROUTES = [Route("POST /orders"), Route("POST /endless", Kind("endless", cancellable=True))]
_LIMITS = [Limit(RATE, on="/limited"), Limit("1/day", on="/scarce"), Capacity(10, on="/pooled")]


async def requests(adapter: str, work: str, trial: Trial, size: int) -> None:
    """One of the `_REQUESTS`, in an account that keeps `size` jobs."""
    desk = await open_desk(trial.store, adapter, routes=_ROUTES, limits=_LIMITS, max_finished=size)
    start = partial(desk.expect, 202, "POST", "/endless", {"prefer": "respond-async"})

    async def order(number: int) -> Reply:
        return await desk.expect(200, "POST", "/orders", keyed(number) | answer_of(2 * size), ORDER)

    async def cancel(job: Reply) -> None:
        await desk.expect(410, "DELETE", f"/jobs/{job.header('x-job-id')}", {"prefer": "wait=10"})

    async def step(number: int) -> None:
        match work:
            case "request under a limit":
                assert (await desk.expect(200, "GET", "/limited")).header("x-ratelimit-remaining")
            case "request refused by a limit":
                await desk.expect(429, "GET", "/scarce")
            case "request in a pool":
                await desk.expect(200, "GET", "/pooled")
            case "first keyed request":
                assert not (await order(size + number)).header("idempotent-replayed")
            case "replay":
                assert (await order(number % size)).header("idempotent-replayed")
            case "poll of an ended job":
                assert (await desk.poll(kept[number % size])).size == 2 * size
            case "poll of a running job":
                await desk.poll(running[0], 202)
            case "list, first page":
                assert (await desk.expect(200, "GET", "/jobs")).start.count(b'"jobId"') >= KEPT[0]
            case _:
                await cancel(await start())

    kept = [await order(number) for number in range(size)]
    running = [await start()] if work == "poll of a running job" else []
    await desk.expect(200, "GET", "/scarce")
    await trial.time(step)
    for job in running:
        await cancel(job)


_REQUESTS = {
    "request under a limit": FLAT,
    "request refused by a limit": FLAT,
    "request in a pool": FLAT,
    "first keyed request": FLAT,
    "replay": FLAT,
    "poll of an ended job": FLAT,
    "poll of a running job": FLAT,
    "list, first page": 2 * FLAT,  # A page has 100 jobs at most.
    "202 and cancel": FLAT,
}

ROWS = [
    scaling(f"{adapter} {work}", store, partial(requests, adapter, work), KEPT, "jobs", most)
    for work, most in _REQUESTS.items()
    for adapter in ADAPTERS
    for store in STORES
]
