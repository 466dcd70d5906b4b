"""Ten thousand requests that wait at once."""

import asyncio
import gc
import resource
import threading
import time
from functools import partial

from starlette.types import Receive, Scope, Send

from benchmarks.apps import desk, served
from benchmarks.harness.bench import MEMORY, STORES, Bench, Experiment, kind_of
from benchmarks.harness.calling import TOKEN, call_asgi, keyed
from benchmarks.harness.checks import require
from benchmarks.harness.processes import uvicorn
from benchmarks.harness.results import Figure, Result
from benchmarks.workload import service
from longrun import Kind, Route
from longrun.asgi import LongrunMiddleware

_ARRIVALS_PER_SECOND = 2000
_REQUEST = (
    "POST /sleep?seconds=600 HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: 0\r\n"
    "Authorization: Bearer {token}\r\nIdempotency-Key: key-{number:08}\r\n"
    "Prefer: wait={wait}\r\n\r\n"
)


async def waiters_in_process(bench: Bench, store: str) -> list[Result]:
    count, idle = bench.size((10_000, 11), quick=(500, 1))  # 11 s take in a renewal of the leases.
    started, release = asyncio.Semaphore(0), asyncio.Event()

    async def handler(scope: Scope, receive: Receive, send: Send) -> None:
        started.release()
        await release.wait()
        await desk.asgi_app(scope, receive, send)

    routes = [Route("POST /orders", Kind("orders", max_running=count))]
    app = LongrunMiddleware(handler, service(store, routes=routes, max_jobs=count))
    threads_before, requests = threading.active_count(), []
    for first in range(0, count, 100):
        calls = [call_asgi(app, "POST", "/orders", keyed(first + it)) for it in range(100)]
        requests += [asyncio.create_task(call) for call in calls]
        for _ in calls:
            await asyncio.wait_for(started.acquire(), 30)
    await asyncio.sleep(0.5)

    cpu_before = time.process_time()
    await asyncio.sleep(idle)
    busy = 100 * (time.process_time() - cpu_before) / idle
    threads = threading.active_count() - threads_before
    require(not any(request.done() for request in requests), "every request to be waiting")
    release.set()
    statuses = {reply.status for reply in await asyncio.gather(*requests)}
    require(statuses == {200}, "every request to get its answer", statuses)
    work, kind = f"{count:,} waiting requests", kind_of(store)
    return [
        Figure(f"{work}, threads added", kind, "count", [threads], ("under", 20)),
        Figure(f"{work}, use of a core while idle", kind, "percent", [busy], ("under", 1)),
    ]


async def waiters_on_sockets(bench: Bench, store: str, rare_gc: bool = False) -> list[Result]:
    count = bench.size(10_000, quick=500)
    wait = count // _ARRIVALS_PER_SECOND + 2  # Long enough that all wait at once.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    require(most_files > count + 100, f"`ulimit -Hn` to allow {count} connections", most_files)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    gc.disable()  # This side's pauses would count against the server.

    async def lateness(
        number: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> float:
        """Counted from the send, so time spent in the server's queue is lateness too."""
        await asyncio.sleep(first_at + number / _ARRIVALS_PER_SECOND - time.monotonic())
        deadline = time.monotonic() + wait
        writer.write(_REQUEST.format(token=TOKEN, number=number, wait=wait).encode())
        status = await reader.readline()
        late = time.monotonic() - deadline
        require(b" 202 " in status and late > -0.01, "a 202 at its deadline", status, late)
        return late

    app = served.with_rare_collections if rare_gc else served.with_room_for_a_crowd
    with uvicorn(app, store) as server:
        streams = [await asyncio.open_connection("127.0.0.1", server.port) for _ in range(count)]
        first_at = time.monotonic() + 0.5
        late = await asyncio.gather(*(lateness(n, *pair) for n, pair in enumerate(streams)))
        for _, writer in streams:
            writer.close()
    worker = "one worker with rare full collections" if rare_gc else "one worker"
    work, late = f"{count:,} connections on {worker}, lateness of the 202s", sorted(late)
    p99 = late[count * 99 // 100]
    return [
        Figure(f"{work}: median", MEMORY, "seconds", [late[count // 2]]),
        Figure(f"{work}: 99th percentile", MEMORY, "seconds", [p99], ("under", 0.1)),
    ]


ROWS = [
    *(Experiment("waiting requests in one process", it, waiters_in_process) for it in STORES),
    Experiment("waiting connections on one uvicorn worker", MEMORY, waiters_on_sockets),
    Experiment(
        "waiting connections, rare collections", MEMORY, partial(waiters_on_sockets, rare_gc=True)
    ),
]
