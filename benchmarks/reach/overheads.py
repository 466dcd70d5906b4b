"""What longrun costs where it has nothing to do."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial

from starlette.types import ASGIApp

from benchmarks.apps.calling import ORDER, call_asgi, call_wsgi, json_of, keyed, started
from benchmarks.apps.desk import ADAPTERS, ASGI, Desk, asgi_app, open_desk, wsgi_app
from benchmarks.apps.workload import RATE, service
from benchmarks.floors.flows import KeyedRequests
from benchmarks.floors.routing import passing_on
from benchmarks.harness import MEMORY, Store, Trial, experiment, overhead
from benchmarks.harness.stores import SCRATCH
from longrun import Limit, Route
from longrun.asgi import LongrunMiddleware
from longrun.events import Event, JobEnded

_EXTRAS = {"httpx2", "matplotlib", "mcp", "opentelemetry", "prometheus_client", "redis", "rich"}
_EXTRAS |= {"starlette", "typer", "uvicorn"}
_TIME_IMPORT = """
import sys, time
started = time.perf_counter()
import longrun
print(time.perf_counter() - started, *sys.modules)
"""


async def unmatched(adapter: str, trial: Trial, bare: bool = False) -> None:
    """Each path is new, as ids in paths make them, so no cache of paths can help."""
    routes = [Route("POST /exports"), Route("POST /schedules/{id}/trigger")]
    limits = [Limit(RATE, on="/exports/*")]
    desk = await open_desk(trial.store, adapter, bare, routes=routes, limits=limits)
    await trial.time(lambda number: desk.expect(200, "GET", f"/customers/{number}"))
    assert not (await desk.expect(200, "GET", "/customers/0")).headers


async def least_for_unmatched(adapter: str, trial: Trial) -> None:
    is_asgi, patterns = adapter == ASGI, ["/exports", "/schedules/{}/trigger"]
    app = passing_on(asgi_app if is_asgi else wsgi_app, is_asgi, patterns)
    desk = Desk(partial(call_asgi if is_asgi else call_wsgi, app))
    await trial.time(lambda number: desk.expect(200, "GET", f"/customers/{number}"))


async def import_time(trial: Trial) -> None:
    # An installed package has its bytecode, so -E keeps PYTHONDONTWRITEBYTECODE out of this.
    command = [sys.executable, "-E", "-X", f"pycache_prefix={SCRATCH}/bytecode", "-c", _TIME_IMPORT]
    run = partial(subprocess.check_output, command, cwd=SCRATCH.parent, text=True)
    _, *modules = run().split()  # The first may have to compile.
    seconds = [float(run().split()[0]) for _ in range(trial.size(15, quick=1))]
    trial.report("`import longrun`", "seconds", seconds, under=0.05)
    trial.report("extras that it loads", "count", [len(_EXTRAS.intersection(modules))], under=1)


async def keyed_requests(hooked: bool, trial: Trial) -> None:
    seen = 0

    def hook(event: Event) -> None:
        nonlocal seen
        seen += isinstance(event, JobEnded)

    routes = [Route("POST /orders")]
    desk = await open_desk(trial.store, ASGI, routes=routes, on_event=hook if hooked else None)
    steps = await trial.time(lambda it: desk.expect(200, "POST", "/orders", keyed(it), ORDER))
    assert seen == steps * hooked, (seen, steps)


async def large_json(wrap: Callable[[ASGIApp, Store], ASGIApp], trial: Trial) -> None:
    app, body = await started(wrap(asgi_app, trial.store)), json_of(1 << 20)

    async def post(number: int) -> None:
        assert (await call_asgi(app, "POST", "/orders", keyed(number), body)).status == 200

    await trial.time(post)


def _with_longrun(app: ASGIApp, store: Store) -> ASGIApp:
    return LongrunMiddleware(app, service(store, routes=[Route("POST /orders")]))


ROWS = [
    overhead(
        f"added to an unmatched {adapter} request",
        partial(unmatched, adapter),
        partial(unmatched, adapter, bare=True),
        "seconds",
        under=2e-6,
        floor=partial(least_for_unmatched, adapter),
    )
    for adapter in ADAPTERS
] + [
    overhead(
        "added to a keyed request with 1 MiB of JSON",
        partial(large_json, _with_longrun),
        partial(large_json, lambda app, _: app),
        "seconds",
        under=5e-3,
        floor=partial(large_json, KeyedRequests),
    ),
    experiment("import time", MEMORY, import_time),
    overhead(
        "events with a hook that only counts, added to a keyed request",
        partial(keyed_requests, True),
        partial(keyed_requests, False),
        "seconds",
    ),
]
