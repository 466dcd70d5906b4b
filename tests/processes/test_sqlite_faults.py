"""A SQLite file that is locked, deleted, or has no room to grow."""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
import time

import pytest

from longrun import Jobs, Kind
from tests.processes.outage import IMPATIENT, Outage
from tests.processes.sqlite_lock import connect
from tests.support.processes import eventually

ROOM = 1 << 20


def test_a_file_that_stays_locked_is_an_outage(deploy, sqlite_url):
    site = deploy(sqlite_url)
    witness, worker = site.start_many(2, **IMPATIENT)
    late = witness.begin("late")
    outage = Outage(site, worker)

    with contextlib.closing(connect(site.store)) as db:  # As a worker paused in a write.
        db.execute("BEGIN IMMEDIATE")
        assert worker.poll(outage.earlier.job_id).body == outage.earlier.body
        outage.check_during()

    outage.check_after(witness)
    site.open_gate("late")
    eventually(lambda: worker.poll(late).status == 200)


BUSY_WORKER = """
import sys, threading
from longrun import Jobs, Kind, progress

def compute(number):
    go.wait()
    while True:
        sum(it * it for it in range(50_000))
        progress(1, 2)

go, jobs, kind = threading.Event(), Jobs(sys.argv[1], max_jobs=999), Kind("busy", max_running=100)
for number in range(100):
    jobs.run(kind, compute, number, wait=0)
print(flush=True)
go.set()
threading.Event().wait()
"""


def test_a_worker_full_of_pure_python_work_does_not_stop_the_others(deploy, sqlite_url):
    worker = deploy(sqlite_url).start(**IMPATIENT)
    command = [sys.executable, "-c", BUSY_WORKER, sqlite_url]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as busy:
        try:
            assert busy.stdout.readline()
            until, names = time.monotonic() + 5, map("job-{}".format, itertools.count())
            while time.monotonic() < until:
                assert worker.run(next(names)).status == 200
        finally:
            busy.kill()


@pytest.mark.parametrize("lost", ["*", "", "-???", "replaced"])
def test_workers_end_up_on_one_file_when_theirs_is_taken_away(deploy, sqlite_url, tmp_path, lost):
    site, path = deploy(sqlite_url), tmp_path / "longrun.db"
    workers = site.start_many(2)
    first = workers[0].run("first")
    with contextlib.closing(connect(site.store)) as db:
        db.execute("VACUUM INTO ?", [f"{tmp_path}/backup.db"])
    assert [it.run("second").status for it in workers] == [200, 200]
    assert [it.get("/limited").status for it in workers] == [200, 200]

    if lost == "replaced":
        (tmp_path / "backup.db").replace(path)
    for file in tmp_path.glob(f"longrun.db{lost}"):
        file.unlink()
    if lost == "-???":  # Nobody may use the file until all have let go of its deleted log.
        for call in [it.submit("second") for it in workers]:
            call.reply()
    workers.insert(0, site.start())

    eventually(lambda: workers[0].run("new").status == 200)
    assert len({it.run("new").body for it in workers}) == site.runs("new") == 1
    limited = [it.get("/limited").status for it in workers * 2]
    assert limited.count(200) == (5 if lost == "*" else 3)
    assert all("was deleted or replaced" in it.output for it in workers[1:])
    if lost == "replaced":
        assert workers[1].run("first").body == first.body
    with contextlib.closing(connect(site.store)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_worker_that_copied_its_own_file_keeps_its_log(sqlite_url, tmp_path):
    visit = "import sys, longrun; longrun.Jobs(sys.argv[1])"
    with Jobs(sqlite_url) as jobs:
        jobs.run(Kind("report"), str, 1, key="report")
        shutil.copy(tmp_path / "longrun.db", tmp_path / "copy.db")  # This drops SQLite's locks.
        subprocess.run([sys.executable, "-c", visit, sqlite_url], check=True)
        assert jobs.run(Kind("report"), pytest.fail, 1, key="report").result == "1"


def check_a_full_disk(site, worker, make_room):
    answered = {}
    for name in map("job-{}".format, itertools.count()):
        reply = worker.run(name, size=2000)
        if reply.status != 200:
            break
        answered[name] = reply.body
        assert len(answered) < 2000, "the disk never filled up"
    assert answered
    assert reply.status == 503
    assert site.runs(name) == 0
    assert worker.get("/limited").status == 200
    stored = list(answered)[:-1]  # The last answer may still be waiting for room.
    assert [worker.run(it, size=2000).body for it in stored] == [answered[it] for it in stored]

    make_room()
    eventually(lambda: worker.run(name, size=2000).status == 200)
    worker.terminate()
    after = site.start()
    assert {name: after.run(name, size=2000).body for name in answered} == answered
    assert site.ledger.count("start") == len(answered) + 1
    with contextlib.closing(connect(site.store)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_the_file_may_grow_no_more(deploy, sqlite_url):
    site = deploy(sqlite_url)
    worker = site.start(**IMPATIENT)
    worker.send("PUT", f"/file-size-limit?bytes={ROOM}").reply()
    check_a_full_disk(site, worker, lambda: worker.send("PUT", "/file-size-limit").reply())


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={8 * ROOM}", "tmpfs", disk]
    if os.geteuid() != 0 or subprocess.run(mount, capture_output=True).returncode != 0:
        pytest.skip("needs the right to mount a tmpfs")
    yield disk
    subprocess.run(["umount", disk], check=True)


def test_the_disk_is_full(small_disk, deploy):
    ballast = small_disk / "ballast"
    ballast.write_bytes(bytes(7 * ROOM))
    site = deploy(f"sqlite:///{small_disk}/longrun.db")
    check_a_full_disk(site, site.start(**IMPATIENT), ballast.unlink)
