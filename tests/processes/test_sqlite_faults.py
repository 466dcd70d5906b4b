"""A SQLite file that is locked, or has no room to grow."""

import contextlib
import itertools
import os
import sqlite3
import subprocess

import pytest

from tests.processes.outage import IMPATIENT, Outage
from tests.processes.sqlite_lock import pause
from tests.support.processes import eventually

ROOM = 1 << 20


def test_a_worker_paused_inside_a_write_is_an_outage_for_the_others(deploy, sqlite_url):
    site = deploy(sqlite_url)
    # So short a lease has the sleeper renewing, and so writing, much of the time.
    sleeper, worker = site.start(lease=0.2), site.start(**IMPATIENT)
    late = sleeper.begin("late")
    outage = Outage(site, worker)

    pause(sleeper, site.store, in_a_write=True)
    outage.check_during()

    sleeper.resume()
    outage.check_after(witness=sleeper)
    site.open_gate("late")
    eventually(lambda: worker.poll(late).status == 200)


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

    make_room()
    eventually(lambda: worker.run(name, size=2000).status == 200)
    worker.terminate()
    after = site.start()
    assert {name: after.run(name, size=2000).body for name in answered} == answered
    assert site.ledger.count("start") == len(answered) + 1
    with contextlib.closing(sqlite3.connect(site.store.removeprefix("sqlite:///"))) as db:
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
