"""Ten thousand requests that wait at once."""

import asyncio
import gc
import resource
import threading
import time
from collections.abc import Callable
from functools import partial
from operator import truediv

from starlette.types import Receive, Scope, Send

from benchmarks.apps import desk
from benchmarks.apps.calling import TOKEN, call_asgi, keyed, started
from benchmarks.apps.served import app_on
from benchmarks.apps.workload import service
from benchmarks.floors import holding
from benchmarks.harness import MEMORY, STORES, Trial, experiment, serving
from longrun import Kind, Route
from longrun.asgi import LongrunMiddleware

_ARRIVALS_PER_SECOND = 2000
_MAX_JOBS = 100_000  # One account may have only half of them.
_REQUEST = (
    "POST /sleep?seconds=600 HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 0\r\n"
    f"Authorization: Bearer {TOKEN}\r\n"
    "Idempotency-Key: key-{number:08}\r\nPrefer: wait={wait}\r\n\r\n"
)


async def in_process(trial: Trial) -> None:
    count, idle = trial.size((10_000, 11), quick=(200, 0.1))  # 11 s take in a renewal of leases.
    arrived, release = asyncio.Semaphore(0), asyncio.Event()

    async def handler(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            arrived.release()
            await release.wait()
        await desk.asgi_app(scope, receive, send)

    threads_before, requests = threading.active_count(), []
    routes = [Route("POST /orders", Kind("orders", max_running=count))]
    longrun = service(trial.store, routes=routes, max_jobs=_MAX_JOBS)
    app = await started(LongrunMiddleware(handler, longrun))
    for first in range(0, count, 100):
        calls = [call_asgi(app, "POST", "/orders", keyed(first + it)) for it in range(100)]
        requests += [asyncio.create_task(call) for call in calls]
        for _ in calls:
            await asyncio.wait_for(arrived.acquire(), 30)
    await asyncio.sleep(min(idle, 0.5))

    cpu_before = time.process_time()
    await asyncio.sleep(idle)
    busy = 100 * (time.process_time() - cpu_before) / idle
    work, threads = f"{count:,} waiting requests", threading.active_count() - threads_before
    trial.report(f"{work}, threads added", "count", [threads], under=20)
    trial.report(f"{work}, use of a core while idle", "percent", [busy], under=1)
    assert not any(request.done() for request in requests)
    release.set()
    assert {reply.status for reply in await asyncio.gather(*requests)} == {200}


async def _lateness(trial: Trial, make_app: Callable[[], object], count: int) -> float:
    """The 99th percentile, of requests that each get their 202 while all the others wait."""
    wait = trial.size(count // _ARRIVALS_PER_SECOND + 2, quick=0)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    assert most_files > count + 100, f"`ulimit -Hn` should allow {count} connections"
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    gc.disable()  # This side's pauses would count against the server.

    async def lateness(number: int) -> float:
        """Counted from the send, so time spent in the server's queue is lateness too."""
        await asyncio.sleep(first_at + number / _ARRIVALS_PER_SECOND - time.monotonic())
        (reader, writer), deadline = streams[number], time.monotonic() + wait
        writer.write(_REQUEST.format(number=number, wait=wait).encode())
        status = await reader.readline()
        late = time.monotonic() - deadline
        assert b" 202 " in status and late > -0.01, (status, late)
        return late

    with serving(make_app) as server:
        streams = [await asyncio.open_connection("127.0.0.1", server.port) for _ in range(count)]
        first_at = time.monotonic() + trial.size(0.5, quick=0)
        late = sorted(await asyncio.gather(*map(lateness, range(count))))
    for _, writer in streams:
        writer.close()
    return late[count * 99 // 100]


async def on_sockets(trial: Trial) -> None:
    count, ours = trial.size(10_000, quick=100), partial(app_on, trial.store, max_jobs=_MAX_JOBS)
    apps: dict[str, Callable[[], object]] = {
        "longrun": ours,
        "a bare app that only holds them": holding.bare,
        "its floor, which also keeps each one's work running": holding.floor,
        "longrun, with rare full collections": partial(ours, rare_gc=True),
    }
    late: dict[str, list[float]] = {name: [] for name in apps}
    for _ in range(trial.size(3, quick=1)):
        for name, make_app in apps.items():
            late[name].append(await _lateness(trial, make_app, count))
    work = f"{count:,} held requests, 99th percentile of lateness"
    for name, samples in late.items():
        trial.report(f"{work}: {name}", "seconds", samples)
    longrun, bare, *_ = late.values()
    trial.report(
        f"{work}: longrun against the bare app", "times", [*map(truediv, longrun, bare)], 1.5
    )


ROWS = [
    *(experiment("waiting requests in one process", store, in_process) for store in STORES),
    experiment("waiting connections on one uvicorn worker", MEMORY, on_sockets),
]
