"""Workers that die, pause or block."""

import time

import pytest

from tests.processes.calls import ACCOUNT_FULL, INTERRUPTED, POOL_FULL
from tests.processes.deployment import LEASE
from tests.processes.sqlite_lock import pause
from tests.support.processes import eventually


def test_a_killed_workers_job_is_interrupted_and_never_runs_again(site):
    victim, survivor = site.start_many(2, lease=LEASE)
    job_id = victim.begin("killed", path="/single")
    for name in ("pooled-1", "pooled-2"):
        victim.begin(name, path="/pooled")
    assert survivor.run("next", path="/single").outcome == ACCOUNT_FULL
    assert survivor.run("next-pooled", path="/pooled").outcome == POOL_FULL
    waiter = survivor.submit("killed", path="/single", gate="killed")
    site.wait_for("repeat", job_id)

    victim.kill()
    time.sleep(LEASE + 0.05)

    polled = survivor.poll(job_id)
    assert (polled.outcome, polled.headers["X-Job-Status"]) == (INTERRUPTED, "failed")
    assert waiter.reply().outcome == INTERRUPTED
    assert survivor.run("next", path="/single").status == 200
    assert survivor.run("next-pooled", path="/pooled").status == 200
    assert survivor.run_held("killed", path="/single").outcome == INTERRUPTED
    assert site.runs("killed") == 1


def test_a_paused_workers_late_answer_is_stored_and_frees_nothing_twice(site):
    sleeper, other = site.start(lease=LEASE), site.start()
    late = sleeper.begin("late", path="/single")
    late_pooled = sleeper.begin("late-pooled", path="/pooled", gate="late")

    pause(sleeper, site.store)
    time.sleep(2 * LEASE)
    assert other.poll(late).outcome == INTERRUPTED
    other.begin("heir", path="/single")
    for name in ("heir-1", "heir-2"):
        other.begin(name, path="/pooled")
    sleeper.resume()
    site.open_gate("late")

    eventually(lambda: other.poll(late).status == other.poll(late_pooled).status == 200)
    assert other.run_held("late", path="/single").json["name"] == "late"
    assert site.runs("late") == 1
    for worker in (sleeper, other):
        assert worker.run("extra", path="/single").outcome == ACCOUNT_FULL
        assert worker.run("extra", path="/pooled").outcome == POOL_FULL


@pytest.mark.parametrize("server", ["uvicorn", "gunicorn-gevent"])
def test_a_handler_that_blocks_the_event_loop_keeps_its_lease(site, server):
    blocked, other = site.start_many(2, server, lease=LEASE)
    call = blocked.submit("blocker", path="/single", blocks=3 * LEASE, gate="blocker")
    site.wait_for("start", "blocker")
    (job,) = other.get("/jobs").json["jobs"]

    assert other.poll(job["jobId"], wait=3 * LEASE).status == 202
    assert other.run("extra", path="/single").outcome == ACCOUNT_FULL
    site.open_gate("blocker")
    assert call.reply().status == 200


def test_answers_and_keys_survive_a_kill_of_every_worker(site):
    before = site.start()
    first = before.run("kept")
    before.kill()

    after = site.start()
    assert after.poll(first.job_id).body == after.run("kept").body == first.body
    assert [job["jobId"] for job in after.get("/jobs").json["jobs"]] == [first.job_id]
    assert site.runs("kept") == 1
