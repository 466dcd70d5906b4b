"""SIGTERM, sent as a deploy sends it, while requests are held."""

import time
from uuid import uuid4

import pytest

from tests.processes.calls import INTERRUPTED
from tests.processes.deployment import Deployment

DRAIN = 1
GONE_WITHIN = DRAIN + 5
HOOK = """
def post_worker_init(worker):
    from tests.processes.service import longrun
    longrun.start()
"""
SERVERS = [
    "uvicorn",
    "uvicorn --workers 2",
    "uvicorn --timeout-graceful-shutdown 1",
    "uvicorn-no-lifespan",
    "hypercorn",
    "hypercorn-trio",
    "granian-asgi",
    "granian-wsgi",
    "gunicorn --workers 3",  # One for each held request.
    "gunicorn-gthread",
    "gunicorn-gevent",
    "gunicorn-asgi",
    "gunicorn-gthread --preload --config {hook}",
    "waitress",
]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A deployment whose first worker stays, and runs a job for as long."""
    folder = tmp_path_factory.mktemp("fleet")
    (folder / "hook.py").write_text(HOOK)
    with Deployment(folder, f"sqlite:///{folder}/longrun.db") as deployment:
        deployment.start().begin("elsewhere")
        yield deployment


@pytest.fixture
def worker(fleet, command):
    words = command.format(hook=fleet.folder / "hook.py").split()
    worker = fleet.start(*words, drain=DRAIN)
    yield worker
    worker.kill()
    print(worker.output)


def stop(worker):
    """Signal the master alone. Returns a function that gives the time left for it to go."""
    worker.process.terminate()
    deadline = time.monotonic() + GONE_WITHIN
    return lambda: max(0.01, deadline - time.monotonic())


@pytest.mark.parametrize("command", SERVERS)
def test_every_held_request_is_answered_and_the_server_goes_with_its_drain(fleet, worker, command):
    witness, short, long = fleet.workers[0], uuid4().hex, uuid4().hex
    elsewhere, short_id = witness.begin("elsewhere"), worker.begin(short, path="/uncapped")
    repeats = fleet.ledger.count("repeat", elsewhere)
    # Connections are accepted in order, so the poll is in once the later ones are.
    poll = worker.send("GET", f"/jobs/{elsewhere}", wait=60)
    repeat = worker.submit("elsewhere", gate="elsewhere")
    fleet.wait_for("repeat", elsewhere, times=repeats + 1)
    own = worker.submit(long, gate=long, path="/uncapped")
    fleet.wait_for("start", long)

    time_left = stop(worker)
    for call in (poll, repeat):
        reply = call.reply(time_left())
        assert (reply.status, reply.job_id) == (202, elsewhere)
    fleet.open_gate(short)  # Too late, unless those two were answered before the drain was over.
    reply = own.reply(time_left())
    assert reply.outcome in (202, INTERRUPTED)
    worker.process.wait(time_left())

    assert witness.poll(short_id).json["name"] == short
    assert witness.poll(reply.job_id).outcome == INTERRUPTED
    assert reply.job_id in worker.output
    # asyncio logs one for each connection that hypercorn cancels.
    assert "Traceback" not in worker.output or command == "hypercorn"
    assert "lr.start()" not in worker.output


def test_held_requests_are_answered_on_the_memory_store_too(deploy):
    site = deploy("memory://")
    worker = site.start(drain=DRAIN)
    long = worker.begin("long")
    held = [worker.send("GET", f"/jobs/{long}", wait=60), worker.submit("long", gate="long")]
    short = worker.submit("short", gate="short")
    site.wait_for("repeat", long)
    site.wait_for("start", "short")

    time_left = stop(worker)
    time.sleep(DRAIN / 4)  # For the server to hear it.
    site.open_gate("short")
    assert short.reply(time_left()).status in (200, 202)
    assert {call.reply(time_left()).outcome for call in held} <= {202, INTERRUPTED}
    worker.process.wait(time_left())
    assert long in worker.output


def test_a_preloaded_app_that_lacks_the_hook_is_told_so_once(deploy, sqlite_url):
    worker = deploy(sqlite_url).start("gunicorn-preload")
    assert [worker.run(f"job-{number}").status for number in range(3)] == [200] * 3
    assert sum("lr.start()" in line for line in worker.output.splitlines()) == 1
