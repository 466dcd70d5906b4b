import json
import subprocess
import threading
import time
from types import SimpleNamespace

import pytest

from longrun import ConfigError, Jobs, Kind, progress
from longrun.cli.job_input import whole_id
from longrun.cli.store_options import public_name
from longrun.testing import VirtualClock
from tests.cli.conftest import LONGRUN, one_line
from tests.support.processes import free_port


def until_cancelled():
    while True:
        progress(2, 7, label="\x1b[2J[/bold]")
        time.sleep(0.01)


def test_jobs_are_listed_shown_and_cancelled(longrun, shared_store_url):
    store = ("--store", shared_store_url)
    with Jobs(shared_store_url, drain=0) as jobs:
        done = jobs.run(Kind("report"), dict, account="\x1b[2J[/red]")
        slow = jobs.run(Kind("export", cancellable=True), until_cancelled, account="acme", wait=0)

        listed = json.loads(longrun("jobs", *store, "--json").out)
        assert [(it["jobId"], it["status"]) for it in listed] == [
            (slow.id, "running"),
            (done.id, "completed"),
        ]
        for only in (["--status", "COMPLETED"], ["--account", done.account]):
            _, row = longrun("jobs", "list", *store, *only).out.decode().splitlines()
            assert row.split()[:4] == [done.id, r"\x1b[2J[/red]", "report", "completed"]
        assert longrun("jobs", *store, "--account", "nobody").out == b"No jobs.\n"

        assert b"running" in longrun("jobs", "show", f"/jobs/{slow.id}", *store).out
        assert longrun("jobs", "cancel", slow.id, *store).status == 0
        assert jobs.get(slow.id, account="acme", wait=30).status == "cancelled"
        assert "no job" in one_line(longrun("jobs", "show", "0" * 32, *store))


def test_a_list_is_filtered_and_a_record_stays_text(longrun, sqlite_url):
    def fail():
        raise ValueError("\x1b[2J\nstatus  completed")

    def listed(*options):
        result = longrun("jobs", "--store", sqlite_url, "--json", *options)
        return [it["jobId"] for it in json.loads(result.out)], result.err

    with Jobs(sqlite_url, clock=VirtualClock(time.time() - 600)) as jobs:
        old = jobs.run(Kind("report"), fail, account="acme", key="order-1")
    with Jobs(sqlite_url) as jobs:
        new = jobs.run(Kind("export"), dict)
    for only in ("--kind report", "--older-than 5m", "--key order-1", "--status failed"):
        assert listed(*only.split()) == ([old.id], "")
    for age in ("0.1H", " 9 Min ", "8m 90s", "9 minutes ago"):
        assert listed("--newer-than", age) == ([new.id], "")
    assert listed("--newer-than", "9m90s") == ([new.id, old.id], "")
    assert b"failed (crashed)" in longrun("jobs", "--store", sqlite_url).out
    assert "letter case" in longrun("jobs", "--store", sqlite_url, "--kind", "Report").err
    assert listed("--limit", "0") == listed("--limit", "2") == ([new.id, old.id], "")
    assert "raise --limit" in listed("--limit", "1")[1]

    result = longrun("jobs", "abandon", old.id, "--store", sqlite_url)
    assert "already ended" in result.err and b"in fail" in result.out
    assert b"\x1b" not in result.out and b"\nstatus  completed" not in result.out


def test_a_store_that_may_be_the_wrong_one_is_named(longrun, sqlite_url):
    with Jobs(sqlite_url):
        assert sqlite_url in longrun("jobs", "--store", sqlite_url, "--key", "order-1").err
    assert "redis://host" in one_line(longrun("jobs", "--store", "127.0.0.1:6379"))


def test_a_job_that_may_not_be_cancelled_says_so(longrun, sqlite_url, tmp_path):
    with Jobs(sqlite_url, drain=0) as jobs:
        job = jobs.run(Kind("export"), until_cancelled, wait=0)
        result = longrun("jobs", "cancel", job.id, "--store", tmp_path / "longrun.db")
    assert f"abandon {job.id}" in one_line(result)


def test_a_cancel_says_if_the_job_runs_on_or_had_ended(longrun, sqlite_url, monkeypatch):
    monkeypatch.setattr("longrun.cli.jobs._CANCEL_WAIT", 0)
    gate = threading.Event()
    with Jobs(sqlite_url) as jobs:
        hung = jobs.run(Kind("export", cancellable=True), gate.wait, 60, wait=0)
        ended = jobs.run(Kind("report"), dict)
        said = [longrun("jobs", "cancel", it.id, "--store", sqlite_url).err for it in (hung, ended)]
        gate.set()
    assert "still runs" in said[0] and "already ended" in said[1]


def test_a_job_is_named_by_any_url_or_the_start_of_its_id(longrun, sqlite_url):
    with Jobs(sqlite_url) as jobs:
        job = jobs.run(Kind("report"), dict).id

    def show(typed):
        return longrun("jobs", "show", typed, "--store", sqlite_url, "--json")

    urls = [f"https://app.test/{'0' * 32}/jobs/{job}/?a=1", f"/export?longrun_job={job}&a=1"]
    for typed in [f" {job[:6].upper()} ", f"http://localhost/secret/#/jobs/{job}", *urls]:
        assert json.loads(show(typed).out)["jobId"] == job
    assert "--key" in one_line(show(job[:5]))
    assert "whole id" in one_line(show(job[1:]))


def test_the_start_of_two_ids_names_neither():
    twins = [SimpleNamespace(id="abcdef".ljust(32, it)) for it in "01"]
    with pytest.raises(ConfigError, match="several"):
        whole_id(SimpleNamespace(search=lambda **filters: twins), "abcdef", None)


@pytest.mark.parametrize(
    "url, name",
    [
        ("rediss://:hunter2@cache:6380/1?password=hunter2", "rediss://cache:6380/1"),
        ("sqlite:///jobs.db", "sqlite:///jobs.db"),
        ("postgresql://ann:hunter2#@db/app", "postgresql"),
        ("data/jobs.db", "data/jobs.db"),
    ],
)
def test_a_stores_name_has_no_password(url, name):
    assert public_name(url) == name


@pytest.mark.parametrize(
    "args, cause",
    [
        ("--store sqlite:///typo.db", "no store at"),
        ("--store typo.db", "no store at"),
        ("--store sqlite:///no/folder.db", "does not exist"),
        ("--store memory://", "memory store"),
        ("--store mysql://localhost", "unknown scheme"),
        ("", "--store"),
        ("show --store typo.db", "show ID"),
        ("abandon --store typo.db", "abandon ID"),
        ("abandon 7 --kind export --store typo.db", "list alone"),
        ("--newer-than yesterday --store typo.db", "such as 90s"),
        *((f"--older-than {it} --store typo.db", "such as") for it in ("15", "1h30", "2months")),
        ("abandon 7 --status failed --store typo.db", "list alone"),
    ],
)
def test_a_mistake_gets_one_line_and_creates_nothing(longrun, tmp_path, monkeypatch, args, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in one_line(longrun("jobs", *args.split()))
    assert not list(tmp_path.iterdir())


def test_a_store_that_is_down_gets_one_line_without_its_password():
    command = [*LONGRUN, "jobs", "--store", f"redis://:hunter2@127.0.0.1:{free_port()}"]
    result = subprocess.run(command, capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, "refused" in line, "hunter2" in line) == (1, True, False)
