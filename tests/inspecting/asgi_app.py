"""A service whose handlers hang, raise and resume, until the test opens their gate."""

import json
import os
import time
from pathlib import Path

import anyio
from fastapi import BackgroundTasks, FastAPI
from fastapi.responses import StreamingResponse

from longrun import Caller, Capacity, Kind, Longrun, Route, astep, bearer_token, current_job, step
from longrun.fastapi import install
from tests.processes.ledger import Ledger

folder = Path(os.environ["SERVICE_FOLDER"])
ledger = Ledger(folder)


def note_end(job):
    ledger.write("ended", job.id, job.outcome)


longrun = Longrun(
    identify=bearer_token(lambda token: Caller("acme", user=f"user-{token}")),
    routes=[
        Route("POST /hangs/*", Kind("hangs", max_running=1, on_end=note_end)),
        Route("POST /resumes/*", Kind("resumes", max_running=1, resumable=True, on_end=note_end)),
        Route("POST /raises/*", Kind("raises")),
    ],
    limits=[Capacity(1, on=["POST /hangs/*", "POST /resumes/*"], error="pool_busy")],
    secret="shared by all workers",
    **json.loads(os.environ["SERVICE_SETTINGS"]),
)
app = FastAPI()
install(app, longrun)


def block(name):
    ledger.write("start", name)
    while not (folder / f"{name}.open").exists():
        time.sleep(0.02)
    ledger.write("end", name)
    return "late"


async def wait(name):
    ledger.write("start", name)
    try:
        await anyio.sleep_forever()
    finally:
        ledger.write("cancelled", name)


app.post("/hangs/sync")(block)
app.post("/hangs/async")(wait)


@app.post("/hangs/stream")
async def stream(name: str):
    async def events():
        yield "data: first\n\n"
        await wait(name)

    return StreamingResponse(events(), media_type="text/event-stream")


@app.post("/resumes/async")
async def resumes_async(name: str):
    await astep("charge", ledger.write, "charge", name)
    await astep("wait", wait, name, repeatable=True)


@app.post("/resumes/sync")
def resumes_sync(name: str):
    step("charge", ledger.write, "charge", name)
    attempt, page = current_job().attempt, 0
    while attempt < 3:
        ledger.write("page", attempt)
        step(f"page {attempt}.{(page := page + 1)}", time.sleep, 0.05, repeatable=True)
    step("send", block, name)
    step("log", ledger.write, "log", name)


def divide(password):
    return len(password) / 0


@app.post("/raises/before")
def before(name: str):
    divide(f"hunter{2}")


@app.post("/raises/after")
def after(name: str, tasks: BackgroundTasks):
    tasks.add_task(divide, f"hunter{2}")
