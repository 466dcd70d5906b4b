"""SIGTERM, sent as a deploy sends it, while requests are held."""

import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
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
UNTIL_PYTHON_3_12 = pytest.mark.skipif(
    sys.version_info >= (3, 12, 1),
    reason="hypercorn's asyncio worker gets no signal, and waits for open requests without a limit",
)
SERVERS = [
    "uvicorn",
    "uvicorn --workers 2",
    "uvicorn --timeout-graceful-shutdown 1",
    "uvicorn-no-lifespan",
    pytest.param("hypercorn", marks=UNTIL_PYTHON_3_12),
    "hypercorn --workers 0",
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


def test_a_connection_that_comes_with_the_signal_keeps_no_server_alive(deploy):
    """uvicorn misses one that it accepts in the turn in which it stops, and then waits for it."""
    site = deploy("memory://")
    worker = site.start(drain=DRAIN)
    blocker = worker.submit("blocker", blocks=5)
    site.wait_for("start", "blocker")
    with closing(HTTPConnection("127.0.0.1", worker.port, timeout=10)) as connection:
        connection.connect()
        time.sleep(0.15)  # Until its look for a signal is due too.
        time_left = stop(worker)
        blocker.reply(time_left())
        with suppress(ConnectionError):  # A caller that tries again for as long as it is let.
            while time_left() > 0.01:
                connection.request("POST", "/work?name=late", None, {"Authorization": "Bearer ann"})
                connection.getresponse().read()
                time.sleep(0.05)
        worker.process.wait(time_left())


def test_a_request_is_let_go_when_the_drain_cannot_store_its_job(tmp_path, proxy):
    with Deployment(tmp_path, proxy.url, f"{__package__}.resuming") as site:
        worker = site.start(drain=DRAIN)
        held = worker.submit("a")
        site.wait_for("page", "a", times=2)
        proxy.refuse()
        site.open_gate("a")
        time.sleep(0.2)  # For the job to end, with an answer that waits for the store.
        time_left = stop(worker)
        assert held.reply(time_left()).status in (202, 503)
        worker.process.wait(time_left())
