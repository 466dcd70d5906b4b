"""Load from wrk, on a server's POST /orders."""

import json
import subprocess
import uuid
from pathlib import Path
from typing import NamedTuple

import httpx2

from benchmarks.harness.calling import ORDER
from benchmarks.harness.checks import require
from benchmarks.harness.processes import Server, find_program
from benchmarks.workload import SIGNED_IN

CONNECTIONS = 50


class Load(NamedTuple):
    per_second: float
    p99: float


def load(server: Server, seconds: int) -> Load:
    command = [find_program("wrk"), "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=30s"]
    command += [f"--script={Path(__file__).with_name('keyed.lua')}", f"{server.url}/orders"]
    command += ["--", uuid.uuid4().hex, SIGNED_IN["Authorization"], ORDER.decode()]
    run = json.loads(subprocess.check_output(command).splitlines()[-1])
    require(0 < run["right"] == run["requests"] and not run["lost"], "only right answers", run)
    return Load(run["requests"] / run["microseconds"] * 1e6, run["p99"] / 1e6)


def require_replay(server: Server) -> None:
    """Also waits until the server and its workers are up."""
    headers = {**SIGNED_IN, "Idempotency-Key": uuid.uuid4().hex}
    with httpx2.Client(headers=headers, timeout=60, trust_env=False) as client:
        first, again = (client.post(f"{server.url}/orders", json=json.loads(ORDER)) for _ in "12")
    require(first.is_success and again.text == first.text, "a replay", first.text, again.text)
