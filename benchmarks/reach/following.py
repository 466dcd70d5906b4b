"""What the client adds to a quick answer, and how soon a slow job's answer arrives."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import httpx2

from benchmarks.apps.calling import SIGNED_IN, TOKEN
from benchmarks.apps.served import served
from benchmarks.harness import MEMORY, REDIS, SQLITE, Trial, experiment, overhead, settled
from longrun.client import AsyncClient, Client

CLIENTS = {it.__name__: partial(it, token=TOKEN) for it in (Client, AsyncClient)}

_served = partial(served, wait=0.3)


def _plain(name: str, url: str) -> Any:
    return getattr(httpx2, name)(base_url=url, headers=SIGNED_IN)


async def echoes(connect: Callable[[str], Any], path: str, trial: Trial, size: int = 100) -> None:
    async def echo(_: int) -> None:
        response = await settled(client.request("POST", path, content=body))
        assert response.content == body, response

    with _served(trial.store) as server:
        client, body = connect(server.url), b"x" * size
        await trial.time(echo)


def _slow_paths(trial: Trial) -> list[str]:
    """All outlast the server's wait, and none falls in step with a poll."""
    lengths = trial.size([0.4 + 0.037 * number for number in range(9)], quick=[0.8])
    return [f"/sleep?seconds={seconds}" for seconds in lengths]


async def slow_job(name: str, trial: Trial) -> None:
    delays = []
    with _served(trial.store) as server:
        client = CLIENTS[name](server.url)
        for path in _slow_paths(trial):
            response = await settled(client.request("POST", path))
            delays.append(time.time() - response.json()["endedAt"])
            assert "x-job-status" in response.headers, "the answer should come by a poll"
    trial.report(f"from a slow job's end to its answer in `{name}`", "seconds", delays, under=0.05)


async def other_process(trial: Trial) -> None:
    delays = []
    with _served(trial.store) as one, _served(trial.store) as other:
        client = _plain("Client", one.url)
        for path in _slow_paths(trial):
            job = other.url + client.post(path).headers["location"]
            response = client.get(job, headers={"Prefer": "wait=4"})
            delays.append(time.time() - response.json()["endedAt"])
    work = "from a job's end to its answer from another process"
    trial.report(work, "seconds", delays, under=0.05)


ROWS = [
    overhead(
        f"`{name}`, added to plain httpx2 on a quick answer",
        partial(echoes, CLIENTS[name], "/plain"),
        partial(echoes, partial(_plain, name), "/plain"),
        "percent",
        under=10,
    )
    for name in CLIENTS
]
ROWS += [experiment(f"a slow job, {name}", MEMORY, partial(slow_job, name)) for name in CLIENTS]
ROWS += [experiment("a poll in another process", it, other_process) for it in (SQLITE, REDIS)]
