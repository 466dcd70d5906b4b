"""The contract, and the drain at a deploy, on each way of serving an app."""

import signal
import time
from itertools import product

import pytest

from tests.processes.calls import ACCOUNT_FULL, INTERRUPTED
from tests.support.processes import eventually

DRAIN = 1.5


# Both stores where a server changes how they wait or connect: trio and gevent.
@pytest.mark.parametrize(
    ("server", "store"),
    [
        ("uvicorn", "redis"),
        ("uvicorn-no-lifespan", "sqlite"),
        ("gunicorn", "sqlite"),
        ("gunicorn-preload", "redis"),
        ("gunicorn-gthread", "redis"),
        ("gunicorn-asgi", "sqlite"),
        *product(["hypercorn-trio", "gunicorn-gevent"], ["sqlite", "redis"]),
    ],
)
def test_a_server_keeps_the_contract_and_drains_on_sigterm(request, deploy, server, store):
    site = deploy(request.getfixturevalue(f"{store}_url"))
    # A second server on the store is the witness. The lease is long, so that only the drain can
    # have recorded an interruption.
    worker, witness = site.start_many(2, server, drain=DRAIN)
    quick = worker.run("quick")
    assert (quick.status, witness.run("quick").body) == (200, quick.body)
    short, long = worker.begin("short", path="/single"), worker.begin("long")
    assert witness.run("extra", path="/single").outcome == ACCOUNT_FULL
    eventually(lambda: witness.poll(long).json["phase"] == "held")

    worker.process.terminate()
    time.sleep(DRAIN / 3)  # Long enough for a server without a drain to have gone.
    site.open_gate("short")

    assert witness.poll(short, wait=15).json["name"] == "short"
    assert witness.poll(long, wait=15).outcome == INTERRUPTED
    assert worker.process.wait(20) in (0, -signal.SIGTERM)
    assert witness.run_held("long").outcome == INTERRUPTED
    assert [site.runs(name) for name in ("quick", "short", "long", "extra")] == [1, 1, 1, 0]
    assert "Traceback" not in worker.output


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_jobs_drain_before_the_app_closes_what_they_use(deploy, sqlite_url, stop):
    site = deploy(sqlite_url)
    worker = site.start()
    worker.begin("job")
    worker.signal(stop)
    eventually(lambda: "Waiting for application shutdown" in worker.output)
    site.open_gate("job")
    worker.process.wait(20)
    assert site.ledger.lines() == [["start", "job"], ["end", "job"], ["app-closed"]]


def test_a_request_cut_off_by_the_graceful_timeout_leaves_its_job_to_drain(deploy, sqlite_url):
    site = deploy(sqlite_url)
    worker = site.start("uvicorn", "--timeout-graceful-shutdown", "1")
    waiting = worker.submit("job", gate="job")
    site.wait_for("start", "job")
    worker.process.terminate()
    assert waiting.reply().status == 202
    site.open_gate("job")
    worker.process.wait(20)

    assert site.start().run_held("job").status == 200
    assert site.runs("job") == 1


def test_a_recycled_worker_drains_as_it_exits(site):
    worker = site.start("gunicorn-preload", "--max-requests", "1", "--workers", "2", drain=DRAIN)
    short = worker.begin("short")
    time.sleep(DRAIN / 3)
    site.open_gate("short")
    long = worker.begin("long")

    answer = worker.poll(short, wait=15)
    assert answer.json["name"] == "short"
    assert answer.json["pid"] != worker.get("/").json["pid"]
    assert worker.poll(long, wait=15).outcome == INTERRUPTED


@pytest.mark.parametrize("server", ["uvicorn", "gunicorn-preload"])
def test_four_workers_on_one_port_all_know_a_new_job(site, server):
    service = site.start(server, "--workers", "4")
    pids = set()

    def all_have_answered():
        calls = [service.send("GET", "/") for _ in range(20)]
        pids.update(call.reply().json["pid"] for call in calls)
        return len(pids) == 4

    eventually(all_have_answered, timeout=60)
    job_id = service.begin("job")
    polls = [service.send("GET", f"/jobs/{job_id}") for _ in range(50)]
    assert [poll.reply().status for poll in polls] == [202] * 50
    assert all(line[1] == "1" for line in site.ledger.lines() if line[0] == "threads-at-import")


def test_the_memory_store_refuses_a_request_from_a_server_that_has_several(deploy, tmp_path):
    site = deploy("memory://")
    (config := tmp_path / "gunicorn.conf.py").write_text("workers = 2")
    service = site.start("gunicorn", "--config", config)
    assert service.run("job").status == 500
    assert "store='memory://' serves one process" in service.output
    assert site.runs("job") == 0


def test_the_memory_store_serves_one_worker_and_forgets_on_restart(deploy):
    site = deploy("memory://")
    before = site.start("gunicorn")
    first = before.run("job")
    assert before.run("job").body == first.body
    before.terminate()
    assert site.start("gunicorn").poll(first.job_id).outcome == (404, "job_not_found")
