"""An operator beside real workers, which hang, raise and die."""

import json
import socket
from contextlib import closing

import pytest

from longrun import Jobs
from tests.cli.conftest import longrun  # noqa: F401
from tests.processes.calls import ACCOUNT_FULL, INTERRUPTED, POOL_FULL
from tests.processes.deployment import LEASE, Deployment
from tests.support.processes import eventually


@pytest.fixture
def site(shared_store_url, tmp_path):
    with Deployment(tmp_path, shared_store_url, __package__) as site:
        yield site
        for worker in site.workers:
            print(worker.output)


@pytest.fixture
def jobs(shared_store_url):
    with closing(Jobs(shared_store_url)) as jobs:
        yield jobs


def name_of(worker):
    return f"{socket.gethostname()}:{worker.process.pid}"


def running(jobs, name):
    return eventually(lambda: jobs.search(key=f"key-for-{name}", status="running"))[0]


def test_abandoning_frees_every_slot_while_the_worker_stands_still(site, jobs):
    paused, other = site.start_many(2)  # With a lease of 30 s.
    held = paused.submit("a", path="/hangs/sync")
    site.wait_for("start", "a")
    job = running(jobs, "a")
    assert other.run("b", path="/hangs/sync").outcome == ACCOUNT_FULL
    assert other.run("c", path="/resumes/async").outcome == POOL_FULL
    poll = other.send("GET", f"/jobs/{job.id}", wait=60)
    paused.pause()

    abandoned = jobs.abandon(job.id)
    assert (abandoned.outcome, abandoned.worker) == ("interrupted", name_of(paused))
    site.open_gate("b")
    assert other.run("b", path="/hangs/sync").status == 200
    assert poll.reply(timeout=10).outcome == INTERRUPTED
    site.wait_for("ended", job.id, "interrupted")

    site.open_gate("a")  # It answers before any renewal can tell it.
    paused.resume()
    site.wait_for("end", "a")
    replies = [held.reply(), *(it.run("a", path="/hangs/sync") for it in (paused, other))]
    assert [it.outcome for it in replies] == [INTERRUPTED] * 3
    assert [it.outcome for it in jobs.inspect(job.id).attempts] == ["abandoned"]
    assert (site.runs("a"), site.ledger.count("ended", job.id)) == (1, 1)


def test_each_kind_of_hung_handler_is_told_and_its_request_let_go(site, jobs):
    worker = site.start(lease=LEASE)
    for path in ("/hangs/async", "/resumes/async", "/hangs/stream", "/hangs/sync"):
        name = path.replace("/", "-")
        held = worker.submit(name, path=path)
        site.wait_for("start", name)
        job = jobs.abandon(running(jobs, name).id)
        reply = held.reply(timeout=10)
        if "stream" in path:
            assert reply.body.index(b"first") < reply.body.index(b"job_interrupted")
        else:
            assert reply.outcome == INTERRUPTED
        if not path.endswith("/sync"):
            site.wait_for("cancelled", name)
        assert b"job_interrupted" in worker.run(name, path=path).body and site.runs(name) == 1
        site.wait_for("ended", job.id, "interrupted")
    assert "Traceback" not in worker.output


def test_a_third_attempt_shows_its_history_and_is_never_resumed(site, jobs, longrun):  # noqa: F811
    first, second = site.start_many(2, lease=LEASE)
    job_id = first.begin("a", path="/resumes/sync")
    site.wait_for("page", "1", times=3)
    first.terminate(timeout=15)
    site.wait_for("page", "2", times=3)
    second.kill()
    third = site.start()
    site.wait_for("start", "a")

    job = jobs.inspect(job_id)
    assert [(it.number, it.worker, it.outcome) for it in job.attempts] == [
        (1, name_of(first), "handed over"),
        (2, name_of(second), "lost"),
        (3, name_of(third), "running"),
    ]
    steps = {it.name: (it.attempt, it.outcome) for it in job.steps}
    assert [steps[it] for it in ("charge", "page 2.1", "send")] == [
        (1, "completed"),
        (2, "completed"),
        (3, "running"),
    ]
    assert job.steps[1].ended_at - job.steps[1].started_at >= 0.05
    assert [(it.attempt, it.worker) for it in jobs.search()] == [(3, name_of(third))]

    third.pause()
    shown = longrun("jobs", "abandon", job_id, "--store", site.store).out.decode()
    assert [it in shown for it in ("abandoned", "handed over", "cut off")] == [True] * 3
    other = site.start()
    site.open_gate("b")
    assert other.run("b", path="/hangs/sync").status == 200  # The third attempt's slot is free.
    site.open_gate("a")
    third.resume()
    site.wait_for("end", "a")
    site.wait_for("ended", job_id, "interrupted")
    for worker in (third, other):
        eventually(lambda it=worker: it.run_held("a", path="/resumes/sync").outcome == INTERRUPTED)
    assert (jobs.inspect(job_id).attempt, jobs.inspect(job_id).steps[-1].outcome) == (3, "cut off")
    assert (site.ledger.count("charge"), site.ledger.count("log")) == (1, 0)


def test_errors_are_shown_to_operators_alone_and_a_dead_workers_job_ends(site, jobs, longrun):  # noqa: F811
    worker = site.start()
    for when, status in [("before", "failed"), ("after", "completed")]:
        first = worker.run(when, path=f"/raises/{when}", token="ann", body=b"body-secret")
        eventually(lambda when=when: jobs.search(key=f"key-for-{when}"))
        eventually(lambda first=first: jobs.inspect(first.job_id).traceback)
        printed = longrun("jobs", "show", first.job_id, "--json", "--store", site.store).out
        shown = json.loads(printed)
        assert [shown[it] for it in ("status", "method", "path", "user", "worker", "error")] == [
            status, "POST", f"/raises/{when}", "user-ann", name_of(worker),
            "ZeroDivisionError: division by zero",
        ]  # fmt: skip
        assert "in divide" in shown["traceback"]
        assert not [it for it in (b"hunter2", b"body-secret", b"name=") if it in printed]

        again = worker.run(when, path=f"/raises/{when}", body=b"body-secret")
        for reply in (first, again, worker.poll(first.job_id), worker.get("/jobs")):
            told = f"{reply.headers}{reply.body}"
            private = ("ZeroDivision", "divide", "user-ann", "/raises", name_of(worker))
            assert not [it for it in private if it in told]

    job_id = worker.begin("a", path="/hangs/sync")
    running(jobs, "a")
    worker.kill()
    assert jobs.abandon(job_id).abandoned
    site.open_gate("b")
    assert site.start().run("b", path="/hangs/sync").status == 200
    site.wait_for("ended", job_id, "interrupted")
