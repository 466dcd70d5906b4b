"""The service under chaos, and what it writes in the ledger.

Times are `time.monotonic()`, which all the processes of a host share.
"""

import json
import os
import time
from pathlib import Path
from urllib.parse import parse_qsl

from msgspec.structs import replace

from longrun import Kind, Longrun, Route, StoreUnavailable, bearer_token, current_job
from longrun.stores import Admission, open_store
from tests.chaos.rules import ACCOUNTS, CAP, KEEP, OWED
from tests.processes.ledger import Ledger

ledger = Ledger(os.environ["SERVICE_FOLDER"])


class TimedStore:
    """The real store. It changes no step, and notes leases, and answers that were stored late."""

    def __init__(self, url):
        self._store = open_store(url)

    def open(self, terms):
        session = self._store.open(terms)
        return replace(session, jobs=TimedJobs(session.jobs))


class TimedJobs:
    def __init__(self, steps):
        self._steps = steps

    def __getattr__(self, name):
        return getattr(self._steps, name)

    async def claim(self, runtime, job, *terms):
        sent = time.monotonic()
        claimed = await self._steps.claim(runtime, job, *terms)
        if claimed is Admission.STARTED:
            ledger.write("claim", job.id, sent)
        return claimed

    async def renew(self, runtime, jobs, lease):
        sent = time.monotonic()
        verdicts = await self._steps.renew(runtime, jobs, lease)
        ledger.write("renew", sent, time.monotonic(), *(job.claim.id for job in jobs))
        return verdicts

    async def finish(self, runtime, job, *terms):
        owed = Path(os.environ["SERVICE_FOLDER"], f"{os.getpgrp()}-{job.id}{OWED}")
        try:
            evicted = await self._steps.finish(runtime, job, *terms)
        except StoreUnavailable:
            owed.touch()
            raise
        if isinstance(evicted, int) and owed.exists():
            ledger.write("late", job.id, time.monotonic())
            owed.unlink(missing_ok=True)
        return evicted


settings = json.loads(os.environ["SERVICE_SETTINGS"])
longrun = Longrun(
    TimedStore(settings.pop("store")),
    identify=bearer_token({account: account for account in ACCOUNTS}),
    routes=[Route("POST /work", Kind("work", max_running=CAP, keep=KEEP))],
    **settings,
)


def start(query):
    """Note a handler's start, and return how long it is to take."""
    if (job := current_job()) is None:
        return 0.0
    ledger.write("start", job.id, job.key, job.account, os.getpgrp(), time.monotonic())
    return float(dict(parse_qsl(query))["seconds"])


def end():
    """Note a handler's end, and return a body that no second run could give again."""
    if (job := current_job()) is None:
        return b"ready"
    ledger.write("end", job.id, time.monotonic())
    return f"{job.key} {os.urandom(8).hex()}".encode()
