"""What the client adds to a quick answer, and how soon a slow job's answer arrives."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import httpx2

from benchmarks.apps import served
from benchmarks.harness.bench import MEMORY, REDIS, SQLITE, Bench, Experiment, kind_of
from benchmarks.harness.calling import TOKEN
from benchmarks.harness.checks import require
from benchmarks.harness.either import settled
from benchmarks.harness.processes import uvicorn
from benchmarks.harness.results import Figure, Result
from benchmarks.harness.rows import Overhead
from benchmarks.harness.timing import AsyncScript, Side
from benchmarks.workload import SIGNED_IN
from longrun.client import AsyncClient, Client

Connect = Callable[[str], Any]

CLIENTS: dict[str, Connect] = {
    "Client": partial(Client, token=TOKEN),
    "AsyncClient": partial(AsyncClient, token=TOKEN),
}
_PLAIN: dict[str, Connect] = {
    "Client": lambda url: httpx2.Client(base_url=url, headers=SIGNED_IN),
    "AsyncClient": lambda url: httpx2.AsyncClient(base_url=url, headers=SIGNED_IN),
}


async def echoes(store: str, connect: Connect, path: str, size: int = 100) -> AsyncScript:
    body = b"x" * size
    with uvicorn(served.with_a_short_wait, store) as server:
        client = connect(server.url)

        async def echo(_: int) -> None:
            response = await settled(client.request("POST", path, content=body))
            require(response.content == body, "the body back", response)

        yield echo


def _job_lengths(bench: Bench) -> list[float]:
    """All outlast the server's wait, and none falls in step with a poll."""
    return [0.4 + 0.037 * number for number in range(bench.size(9, quick=2))]


async def slow_job(bench: Bench, store: str, name: str) -> list[Result]:
    delays = []
    with uvicorn(served.with_a_short_wait, store) as server:
        client = CLIENTS[name](server.url)
        for seconds in _job_lengths(bench):
            response = await settled(client.request("POST", f"/sleep?seconds={seconds}"))
            delays.append(time.time() - response.json()["endedAt"])
            require("x-job-status" in response.headers, "the answer to come by a poll")
    work = f"from a slow job's end to its answer in `{name}`"
    return [Figure(work, MEMORY, "seconds", delays, ("under", 0.05))]


def other_process(bench: Bench, store: str) -> list[Result]:
    delays = []
    with (
        uvicorn(served.with_a_short_wait, store) as one,
        uvicorn(served.with_a_short_wait, store) as other,
        httpx2.Client(headers=SIGNED_IN) as client,
    ):
        for seconds in _job_lengths(bench):
            accepted = client.post(f"{one.url}/sleep?seconds={seconds}")
            response = client.get(
                other.url + accepted.headers["location"], headers={"Prefer": "wait=4"}
            )
            delays.append(time.time() - response.json()["endedAt"])
    work = "from a job's end to its answer from another process"
    return [Figure(work, kind_of(store), "seconds", delays, ("under", 0.05))]


ROWS = [
    *(
        Overhead(
            f"`{name}`, added to plain httpx2 on a quick answer",
            MEMORY,
            Side("longrun", partial(echoes, connect=CLIENTS[name], path="/plain")),
            Side("httpx2", partial(echoes, connect=_PLAIN[name], path="/plain")),
            "percent",
            under=10,
        )
        for name in CLIENTS
    ),
    *(Experiment(f"a slow job, {it}", MEMORY, partial(slow_job, name=it)) for it in CLIENTS),
    *(Experiment("a poll in another process", it, other_process) for it in (SQLITE, REDIS)),
]
