"""The service under chaos, and what it writes in the ledger.

Times are `time.monotonic()`, which all the processes of a host share.
"""

import json
import os
import time
from urllib.parse import parse_qsl

from longrun import Kind, Longrun, Route, bearer_token, current_job
from longrun.stores import open_store
from tests.chaos.rules import ACCOUNTS, CAP, KEEP
from tests.processes.ledger import Ledger

ledger = Ledger(os.environ["SERVICE_FOLDER"])


class TimedStore:
    """The real store. It changes no step, and notes when leases were taken and renewed."""

    def __init__(self, url):
        self._store = open_store(url)

    def open(self, terms):
        return TimedSession(self._store.open(terms))


class TimedSession:
    def __init__(self, session):
        self._session = session

    def __getattr__(self, name):
        return getattr(self._session, name)

    async def claim(self, runtime, job, *terms):
        sent = time.monotonic()
        claimed = await self._session.claim(runtime, job, *terms)
        if getattr(claimed, "id", None) == job.id:
            ledger.write("claim", job.id, sent)
        return claimed

    async def renew(self, runtime, jobs, lease):
        sent = time.monotonic()
        must_stop = await self._session.renew(runtime, jobs, lease)
        ledger.write("renew", sent, time.monotonic(), *(job.id for job in jobs))
        return must_stop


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
