"""What longrun costs where it has nothing to do."""

import linecache
import subprocess
import sys
from collections import Counter
from functools import partial
from types import FrameType
from typing import Any

from benchmarks.apps.desk import ADAPTERS, ASGI, Desk
from benchmarks.harness.bench import MEMORY, Bench, Experiment
from benchmarks.harness.calling import ORDER, keyed
from benchmarks.harness.checks import require
from benchmarks.harness.environment import ENVIRONMENT, PROJECT
from benchmarks.harness.results import Figure, Result
from benchmarks.harness.rows import Overhead
from benchmarks.harness.timing import AsyncScript, Side
from benchmarks.workload import RATE, service
from longrun import Limit, Route
from longrun.events import Event, JobEnded

_EXTRAS = {"httpx2", "matplotlib", "mcp", "opentelemetry", "prometheus_client", "redis", "rich"}
_EXTRAS |= {"starlette", "typer", "uvicorn"}
_TIME_IMPORT = """
import sys, time
started = time.perf_counter()
import longrun
print(time.perf_counter() - started, *sys.modules)
"""


async def unmatched(store: str, adapter: str, wrapped: bool) -> AsyncScript:
    """Each path is new, as ids in paths make them, so no cache of paths can help."""
    routes = [Route("POST /exports"), Route("POST /schedules/{id}/trigger")]
    longrun = service(store, routes=routes, limits=[Limit(RATE, on="/exports/*")])
    desk = Desk(adapter, longrun if wrapped else None)
    yield lambda number: desk.expect(200, "GET", f"/customers/{number}")
    reply = await desk.expect(200, "GET", "/customers/0")
    require(not reply.headers, "an untouched answer", reply.headers)


def import_time(bench: Bench, store: str) -> list[Result]:
    # An installed package has its bytecode, so -E keeps PYTHONDONTWRITEBYTECODE out of this.
    cache = f"pycache_prefix={ENVIRONMENT / 'bytecode'}"
    command = [sys.executable, "-E", "-X", cache, "-c", _TIME_IMPORT]
    runs = [
        subprocess.check_output(command, text=True).split() for _ in range(bench.size(16, quick=4))
    ]
    seconds = [float(run[0]) for run in runs[1:]]  # The first may have to compile.
    extras = _EXTRAS.intersection(runs[0])
    return [
        Figure("`import longrun`", "", "seconds", seconds, ("under", 0.05)),
        Figure("extras that it loads", "", "count", [len(extras)], ("at most", 0)),
    ]


async def keyed_requests(store: str, hooked: bool) -> AsyncScript:
    seen = 0

    def hook(event: Event) -> None:
        nonlocal seen
        seen += isinstance(event, JobEnded)

    longrun = service(store, routes=[Route("POST /orders")], on_event=hook if hooked else None)
    desk = Desk(ASGI, longrun)
    steps = yield lambda number: desk.expect(200, "POST", "/orders", keyed(number), ORDER)
    require(seen == steps * hooked, "the end of each job, given a hook", seen)


async def events_without_a_hook(bench: Bench, store: str) -> list[Result]:
    """There is no longrun without events to time against, so this counts instructions instead."""
    desk = Desk(ASGI, service(store, routes=[Route("POST /orders")], limits=[Limit(RATE)]))
    await desk.expect(200, "POST", "/orders", keyed(0), ORDER)
    is_for_events: Counter[bool] = Counter()

    def trace(frame: FrameType, event: str, _: object) -> Any:
        file = frame.f_code.co_filename
        frame.f_trace_opcodes = file.startswith(str(PROJECT / "longrun"))
        if event == "opcode":
            line = linecache.getline(file, frame.f_lineno or 0)
            is_for_events["emit" in line or file.endswith("events.py")] += 1
        return trace

    sys.settrace(trace)
    await desk.expect(200, "POST", "/orders", keyed(1), ORDER)
    sys.settrace(None)
    require(is_for_events[True], "lines that look for a hook by the name `emit`")
    share = 100 * is_for_events[True] / is_for_events.total()
    work = "events with no hook, share of a keyed request's instructions"
    return [Figure(work, MEMORY, "percent", [share], ("under", 2))]


ROWS = [
    *(
        Overhead(
            f"added to an unmatched {adapter} request",
            MEMORY,
            Side("longrun", partial(unmatched, adapter=adapter, wrapped=True)),
            Side("the bare app", partial(unmatched, adapter=adapter, wrapped=False)),
            "seconds",
            under=2e-6,
        )
        for adapter in ADAPTERS
    ),
    Experiment("import time", MEMORY, import_time),
    Experiment("events with no hook", MEMORY, events_without_a_hook),
    Overhead(
        "events with a hook that only counts, added to a keyed request",
        MEMORY,
        Side("a hook", partial(keyed_requests, hooked=True)),
        Side("no hook", partial(keyed_requests, hooked=False)),
        "seconds",
        under=None,
    ),
]
