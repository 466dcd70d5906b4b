"""Exits and forks of plain programs."""

import json
import subprocess
import sys

from longrun import Jobs
from tests.support.processes import PROJECT_ROOT


def run_script(name, store):
    command = [sys.executable, "-m", "tests.processes.scripts", name, store]
    ended = subprocess.run(command, cwd=PROJECT_ROOT, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 0, ended.stderr
    assert "Traceback" not in ended.stderr
    return [json.loads(line) for line in ended.stdout.splitlines()]


def test_jobs_drain_as_the_interpreter_exits(shared_store_url):
    (job_ids,) = run_script("leave_jobs_running", shared_store_url)
    with Jobs(shared_store_url) as jobs:
        assert [jobs.get(job_id).status for job_id in job_ids] == ["completed", "failed"]


def test_a_forked_child_runs_its_own_jobs_and_leaves_its_parents_alone(shared_store_url):
    child, parent = run_script("fork_mid_job", shared_store_url)
    assert child == [True, "running"]
    assert parent == [0, "running", "completed"]


def test_sixteen_processes_open_one_new_sqlite_file_at_once(sqlite_url):
    assert run_script("open_at_once", sqlite_url) == [[0] * 16]
    with Jobs(sqlite_url) as jobs:
        assert [job.status for job in jobs.list()] == ["completed"] * 16
