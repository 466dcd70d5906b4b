"""Resumable jobs under real deploys, kills and pauses."""

import pytest

from tests.processes.calls import INTERRUPTED
from tests.processes.deployment import LEASE, Deployment, Worker
from tests.support.processes import Server, eventually

SERVERS = pytest.mark.parametrize(
    ("server", "store"),
    [("uvicorn", "postgres"), ("hypercorn-trio", "sqlite"), ("gunicorn-gthread", "redis")],
)


@pytest.fixture
def site(request, tmp_path, store):
    url = request.getfixturevalue(f"{store}_url")
    with Deployment(tmp_path, url, f"{__package__}.resuming") as site:
        yield site
        for worker in site.workers:
            print(worker.output)


def pages_of(site, name):
    return [int(line[3]) for line in site.ledger.lines() if line[:2] == ["page", name]]


@SERVERS
def test_a_deploy_hands_a_job_over_and_nothing_runs_twice(site, server):
    old, new = site.start_many(2, server)  # With a lease of 30 s.
    held = old.submit("a")
    site.wait_for("page", "a", times=3)
    old.terminate(timeout=15)
    accepted = held.reply()
    assert accepted.status == 202
    eventually(lambda: site.ledger.count("page", "a", "2"), timeout=15)
    site.open_gate("a")
    assert new.poll(accepted.job_id, wait=30).json == {
        "receipt": "receipt of attempt 1",
        "attempt": 2,
    }
    pages = pages_of(site, "a")
    assert pages == list(range(len(pages))) and site.ledger.count("charge") == 1
    site.wait_for("ended", accepted.job_id, "completed")
    assert site.ledger.count("ended") == 1 and "Traceback" not in old.output + new.output


@SERVERS
def test_a_worker_that_starts_after_a_kill_takes_up_what_was_left(site, server):
    old = site.start(server, lease=LEASE)
    resumed, cut_off = old.begin("a"), old.begin("b", in_charge=1)
    plain = old.begin("c", path="/plain")
    site.wait_for("page", "a", times=10)
    site.wait_for("charge", "b")
    old.kill()
    site.open_gate("a")

    new = site.prepare(server, lease=LEASE)
    (Worker if "gunicorn" in server else Server).start(new)  # Only WSGI needs a first request.
    for job_id, end in [(resumed, "completed"), (cut_off, "interrupted"), (plain, "interrupted")]:
        site.wait_for("ended", job_id, end)
    assert new.poll(resumed).json == {"receipt": "receipt of attempt 1", "attempt": 2}
    assert pages_of(site, "a").count(0) == 1
    for reply in (new.poll(cut_off), new.run_held("b", in_charge=1)):
        assert reply.outcome == INTERRUPTED and "'charge'" in reply.json["message"]
    assert site.ledger.count("charge") == 3


@pytest.mark.parametrize("store", ["postgres"])
def test_a_paused_worker_is_fenced_but_its_late_result_counts(site):
    paused, other = site.start_many(2, lease=LEASE)
    moved, cut_off = paused.begin("a"), paused.begin("b", in_charge=1)
    site.wait_for("page", "a", times=3)
    site.wait_for("charge", "b")
    paused.pause()
    assert other.poll(cut_off, wait=30).outcome == INTERRUPTED
    site.wait_for("page", "a", "2")
    before = site.ledger.count("page", "a", "1")
    site.open_gate("b")
    paused.resume()

    eventually(lambda: other.run("b", gate="b", in_charge=1).status == 200)
    assert other.poll(cut_off).json == {"receipt": "receipt of attempt 1", "attempt": 3}
    site.open_gate("a")
    assert paused.poll(moved, wait=30).json["attempt"] == 2
    assert site.ledger.count("page", "a", "1") <= before + 1 and site.ledger.count("charge") == 2
