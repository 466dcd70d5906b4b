"""A resumable route, and what it writes in the ledger."""

import json
import os
from urllib.parse import parse_qsl

from longrun import Kind, Longrun, Route, bearer_token, current_job
from tests.chaos.resuming.rules import PAGES, STEPS
from tests.chaos.rules import ACCOUNTS, KEEP
from tests.processes.ledger import Ledger

ledger = Ledger(os.environ["SERVICE_FOLDER"])


def note_end(job):
    ledger.write("on_end", job.id, job.outcome.name)


kind = Kind("work", max_running=100, keep=KEEP, resumable=True, on_end=note_end)
longrun = Longrun(
    identify=bearer_token({account: account for account in ACCOUNTS}),
    routes=[Route("POST /work", kind)],
    secret="known to every worker in this test alone",
    **json.loads(os.environ["SERVICE_SETTINGS"]),
)


def begin(query):
    """Note an attempt. Returns each step's name, seconds and whether it is repeatable."""
    if (job := current_job()) is None:
        return []
    ledger.write("attempt", job.id, job.attempt, job.key, os.getpgrp())
    each = float(dict(parse_qsl(query))["seconds"]) / len(PAGES)
    return [(name, each if name in PAGES else each / 20, it) for name, it in STEPS.items()]


def work(name):
    """Note a step's start, and return a result that no other run of it could give."""
    job, result = current_job(), os.urandom(6).hex()
    ledger.write("step", job.id, job.attempt, name, result)
    return result


def answer(results):
    job = current_job()
    return " ".join([str(job.attempt), *results]).encode() if job else b"ready"
