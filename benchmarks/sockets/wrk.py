"""longrun against the glue that it replaces, on one uvicorn worker each."""

import json
import subprocess
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx2

from benchmarks.apps import glue, queues, shop
from benchmarks.apps.calling import ORDER, SIGNED_IN
from benchmarks.harness import FLOOR, REDIS, Side, Store, Trial, serving, spawned
from benchmarks.harness.processes import find_program
from benchmarks.harness.results import Ratio, Result
from benchmarks.harness.turns import Found, Row


async def under_load(make_app: Callable[[Store], object], trial: Trial, workers: int = 1) -> None:
    """A turn's sample is the requests a second, and their 99th percentile."""
    with serving(partial(make_app, trial.store), workers) as server:
        url, headers = f"{server.url}/orders", {**SIGNED_IN, "idempotency-key": "sent-twice"}
        with httpx2.Client(headers=headers, timeout=60, trust_env=False) as client:
            first, again = (client.post(url, json=json.loads(ORDER)) for _ in "12")
        assert first.is_success and again.text == first.text, (first.text, again.text)

        command = [find_program("wrk"), "-t1", "-c50", f"-d{max(1, round(trial.turn_seconds))}s"]
        command += ["--timeout=30s", f"--script={Path(__file__).with_name('keyed.lua')}", url, "--"]
        for _ in trial.turns:
            arguments = [uuid.uuid4().hex, SIGNED_IN["authorization"], ORDER.decode()]
            run = json.loads(subprocess.check_output(command + arguments).splitlines()[-1])
            assert 0 < run["right"] == run["requests"] and not run["lost"], run
            trial.found.append((run["requests"] / run["microseconds"] * 1e6, run["p99"] / 1e6))


def rates_and_tails(found: Found) -> list[Found]:
    return [{name: [run[part] for run in runs] for name, runs in found.items()} for part in (0, 1)]


async def with_glue(trial: Trial, poll: float) -> None:
    with spawned(queues.taskiq_worker, trial.store):
        await under_load(partial(glue.under_glue, poll=poll), trial)


def _ratios(found: Found) -> list[Result]:
    rates, tails = rates_and_tails(found)
    return [
        Ratio("wrk, requests", REDIS, "per second", rates, 6),
        Ratio("wrk, 99th percentile", REDIS, "seconds", tails, 4),
    ]


_SIDES: dict[str, Side] = {
    "longrun": partial(under_load, shop.under_longrun),
    "the glue, 5 ms polls": partial(with_glue, poll=0.005),
    "the glue, 25 ms polls": partial(with_glue, poll=0.025),
    FLOOR: partial(under_load, shop.under_floor),
}
# A server that was paused for seconds would take that for an outage of its store.
ROWS = [Row("wrk on FastAPI, against the glue", REDIS, _SIDES, _ratios, 5, 2, pauses=False)]
