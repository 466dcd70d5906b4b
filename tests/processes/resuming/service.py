"""An export that charges once and then copies pages. It waits where the test says."""

import json
import os
import time
from pathlib import Path
from urllib.parse import parse_qsl

from longrun import Kind, Longrun, Route, bearer_token, current_job, progress, step
from tests.processes.ledger import Ledger

folder = Path(os.environ["SERVICE_FOLDER"])
ledger = Ledger(folder)


def note_end(job):
    ledger.write("ended", job.id, job.outcome)


longrun = Longrun(
    identify=bearer_token({"ann": "acme"}),
    routes=[
        Route("POST /work", Kind("work", resumable=True, on_end=note_end)),
        Route("POST /plain", Kind("plain", on_end=note_end)),
    ],
    secret="shared by all workers",
    **json.loads(os.environ["SERVICE_SETTINGS"]),
)


def export(query):
    options = dict(parse_qsl(query))
    name, attempt = options["name"], current_job().attempt

    def is_held():
        return not (folder / f"{name}.open").exists()

    def charge():
        ledger.write("charge", name)
        while "in_charge" in options and is_held():
            time.sleep(0.01)
        return f"receipt of attempt {attempt}"

    def copy(page):
        ledger.write("page", name, attempt, page)
        progress(page)
        time.sleep(0.02)
        return is_held()

    receipt, page = step("charge", charge), 0
    while step(f"page {page}", copy, page, repeatable=True):
        page += 1
    return json.dumps({"receipt": receipt, "attempt": attempt}).encode()
