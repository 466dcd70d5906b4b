"""Workers of the last release and of this code, side by side on one store."""

import subprocess
from collections import Counter
from contextlib import closing

import pytest

from longrun import Jobs
from tests.processes.calls import ACCOUNT_FULL, POOL_FULL, UNAVAILABLE
from tests.support.processes import PROJECT_ROOT, require_program

RELEASE = "f386719"

# The stores that the release has.
pytestmark = pytest.mark.parametrize("shared_store_url", ["sqlite", "redis"], indirect=True)

_PART = '--edge\r\nContent-Disposition: form-data; name="{}"\r\n\r\n1\r\n'
# No form is in the order of its names, since the release compared forms byte for byte.
REQUESTS = {
    "plain": {},
    "large": {"size": 1 << 20},
    "tenant": {"headers": {"X-Tenant-Id": "7"}},
    "json": {"headers": {"Content-Type": "application/json"}, "body": b'{"b": 1.0, "a": 2}'},
    "form": {"headers": {"Content-Type": "application/x-www-form-urlencoded"}, "body": b"b=1&a=2"},
    "multipart": {
        "headers": {"Content-Type": "multipart/form-data; boundary=edge"},
        "body": f"{_PART.format('b')}{_PART.format('a')}--edge--\r\n".encode(),
    },
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A folder with the release's package in it."""
    folder = tmp_path_factory.mktemp("release")
    command = [require_program("git"), "archive", RELEASE, "longrun"]
    archive = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True)
    assert archive.returncode == 0, f"needs the project's history: {archive.stderr.decode()}"
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture
def start_old(site, release):
    def start_old(**settings):
        worker = site.start("uvicorn", "--app-dir", release, **settings)
        assert worker.get("/").json["code"].startswith(str(release))
        return worker

    return start_old


def assert_replays(first, second, name, **request):
    answer, replay = first.run(name, **request), second.run(name, **request)
    assert (answer.status, replay.outcome) == (200, 200), name
    assert (replay.job_id, replay.headers["Idempotent-Replayed"]) == (answer.job_id, "true"), name
    assert replay.body == second.poll(answer.job_id).body == answer.body, name


def test_a_job_that_runs_through_the_upgrade_is_answered_on_both(site, start_old):
    old = start_old()
    earlier, job_id = old.run("earlier"), old.begin("job")
    held = old.submit("job", gate="job")

    new = site.start()
    assert new.run("at-once").status == 200
    assert new.run("earlier").body == earlier.body
    assert new.begin("job") == job_id
    poll = new.send("GET", f"/jobs/{job_id}", wait=30)
    site.open_gate("job")
    replies = [held.reply(), poll.reply(), old.poll(job_id), new.run_held("job")]
    assert {(it.status, it.body) for it in replies} == {(200, replies[0].body)}

    old.terminate()
    restarted = start_old()
    repeat, fresh = restarted.run("at-once"), restarted.run("fresh")
    assert {repeat.outcome, fresh.outcome} <= {200, UNAVAILABLE}
    assert new.run("fresh").status == 200
    assert [site.runs(it) for it in ("earlier", "job", "at-once", "fresh")] == [1] * 4


def test_old_and_new_workers_share_keys_answers_and_caps(site, start_old):
    old = start_old()
    old.run("first")
    new = site.start()

    for number in range(20):
        name = f"raced-{number}"
        order = (old, new, old, new) if number % 2 else (new, old, new, old)
        replies = [call.reply() for call in [worker.submit(name) for worker in order]]
        assert {(it.status, it.body) for it in replies} == {(200, replies[0].body)}
        assert site.runs(name) == 1

    for name, request in REQUESTS.items():
        assert_replays(old, new, f"old-{name}", **request)
        assert_replays(new, old, f"new-{name}", **request)

    for path, slots, refusal in [("/triple", 3, ACCOUNT_FULL), ("/pooled", 2, POOL_FULL)]:
        replies = [
            worker.run_held(f"{path[1:]}-{number}", path=path)
            for number, worker in enumerate((old, new) * 3)
        ]
        assert Counter(it.outcome for it in replies) == {202: slots, refusal: 6 - slots}


def test_under_the_apps_own_login_each_replays_the_others_answers(site, start_old):
    old = start_old(single_account=True)
    old.run("first")
    new = site.start(single_account=True)
    request = {"token": "admin", "headers": {"Cookie": "session=admin"}}
    assert_replays(old, new, "old", **request)
    assert_replays(new, old, "new", **request)


def test_a_job_of_an_old_worker_is_found_and_abandoned(site, start_old):
    old = start_old()
    job_id = old.begin("hung", path="/single")
    with closing(Jobs(site.store)) as jobs:
        assert [job.id for job in jobs.search(status="running")] == [job_id]
        assert jobs.abandon(job_id).abandoned
        assert old.run("next", path="/single").status == 200
        assert jobs.get(job_id, account="acme").outcome == "interrupted"
