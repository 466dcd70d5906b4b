"""An app's own child processes are none of longrun's business."""

import signal

import pytest

from tests.processes.deployment import Deployment

TERMINATED = {"exit": -signal.SIGTERM}


@pytest.fixture
def forking(tmp_path, sqlite_url):
    with Deployment(tmp_path, sqlite_url, f"{__package__}.forking") as site:
        yield site


def assert_is_unharmed(site, worker, job_id):
    assert worker.poll(job_id).status == 202
    site.open_gate("bystander")
    assert worker.poll(job_id, wait=15).status == worker.run("later").status == 200


@pytest.mark.parametrize("when", ["at_work", "at_once"])
def test_a_forked_child_ends_when_it_is_terminated_under_waitress(forking, when):
    worker = forking.start("waitress")
    job_id = worker.begin("bystander")
    for number in range(3):
        assert worker.get(f"/?method=fork&patience=5&{when}=1").json == TERMINATED
        job = worker.run(f"parent-{number}", method="fork", patience=5, **{when: 1})
        assert job.json == TERMINATED
    assert_is_unharmed(forking, worker, job_id)


def test_a_spawned_child_ends_when_it_is_terminated_and_gunicorn_goes_on(forking):
    worker = forking.start("gunicorn-gthread")
    job_id = worker.begin("bystander")
    # A spawned child imports the app's module, and so builds the middleware, but serves nothing.
    assert worker.run("spawner", method="spawn", patience=5).json == TERMINATED
    # A forked child has gunicorn's own handler, which does not end it, with or without longrun.
    assert worker.run("forker", method="fork", patience=0.3).status == 200
    assert_is_unharmed(forking, worker, job_id)
