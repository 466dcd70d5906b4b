import asyncio
import os
import sqlite3
import stat
from contextlib import closing

import pytest

from longrun import AsyncJobs, Jobs, Kind, Limit, Limiter, StoreMisconfigured, StoreUnavailable
from longrun.stores import open_store
from longrun.stores.sqlite.database import Database
from longrun.testing import VirtualClock

REPORT = Kind("report", keep=10, remember=10)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "longrun.db"


def query(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(sql).fetchall()


def test_files_are_made_on_first_use_and_are_private(sqlite_url, path):
    jobs, limiter = Jobs(sqlite_url), Limiter(sqlite_url)
    assert not path.exists()
    with jobs, limiter:
        jobs.run(REPORT, dict)
        limiter.hit(Limit("5/minute"), "acme")
        modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}
    assert len(modes) == 6 and set(modes.values()) == {0o600}
    assert query(path, "PRAGMA user_version") + query(path, "PRAGMA journal_mode") == [
        (1,),
        ("wal",),
    ]


def make_newer(path):
    with Jobs(f"sqlite:///{path}"):
        pass
    query(path, "PRAGMA user_version = 2")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (make_newer, "format version 2, from a newer longrun"),
        (lambda path: query(path, "CREATE TABLE jobs (id)"), "another program's database"),
        (lambda path: path.write_bytes(b"id,name\n" * 999), "corrupt or is not a database"),
    ],
)
def test_a_file_that_is_not_ours_is_refused_by_name_and_left_alone(sqlite_url, path, make, cause):
    make(path)
    before = path.read_bytes()
    with pytest.raises(StoreMisconfigured, match=cause) as refusal:
        Jobs(sqlite_url)
    assert str(path) in str(refusal.value)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_damage_deep_in_a_file_is_named_and_nothing_runs(sqlite_url, path):
    with Jobs(sqlite_url) as jobs:
        jobs.run(REPORT, dict)
    whole = path.read_bytes()
    path.write_bytes(whole[:4096] + b"\xff" * (len(whole) - 4096))
    with pytest.raises(StoreMisconfigured, match="corrupt"):
        Jobs(sqlite_url, drain=0).run(REPORT, pytest.fail)


@pytest.mark.parametrize(
    ("name", "cause"), [("missing/longrun.db", "does not exist"), ("", "is a folder")]
)
def test_a_wrong_path_is_named(tmp_path, name, cause):
    with pytest.raises(StoreMisconfigured, match=cause):
        Jobs(f"sqlite:///{tmp_path}/{name}")


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    tmp_path.chmod(0o500)
    folder = "/proc" if os.geteuid() == 0 else tmp_path  # Permissions do not stop root.
    cause = "cannot be written|cannot create"
    with pytest.raises(StoreMisconfigured, match=cause), Jobs(f"sqlite:///{folder}/longrun.db"):
        pass


def test_a_store_that_must_exist_is_not_created(sqlite_url, path):
    with pytest.raises(StoreMisconfigured, match="there is no store"):
        open_store(sqlite_url, create=False)
    assert not path.exists()


def test_the_file_stops_growing_under_steady_load(sqlite_url, path):
    clock, pages = VirtualClock(), []
    with Jobs(sqlite_url, clock=clock) as jobs:
        for second in range(400):
            jobs.run(REPORT, bytes, 5000, account=f"a{second}", key=f"report-{second:04}")
            clock.advance(1)
            if second % 100 == 99:
                pages += query(path, "PRAGMA page_count")[0]
        clock.advance(30)
    assert pages[-1] <= pages[0] + 2
    tables = ("jobs", "answers", "chunks", "totals")
    assert [query(path, f"SELECT * FROM {table}") for table in tables] == [[]] * 4


def test_full_buckets_are_swept_and_others_stay(sqlite_url, path):
    clock = VirtualClock()
    with Limiter(sqlite_url, clock=clock) as limiter:
        limiter.hit(Limit("1/day"), "acme")
        for caller in range(50):
            limiter.hit(Limit("5/minute"), caller)
        clock.advance(60)
        assert query(f"{path}-limits", "SELECT count(*) FROM buckets") == [(1,)]
        assert not limiter.hit(Limit("1/day"), "acme").allowed


def test_concurrent_jobs_share_commits(sqlite_url, monkeypatch):
    batches, transact = [], Database.transact

    def counting(self, steps, *begin):
        batches.append(len(steps))
        return transact(self, steps, *begin)

    async def nothing():
        pass

    async def run_many():
        async with AsyncJobs(sqlite_url) as jobs:
            await asyncio.gather(*(jobs.run(REPORT, nothing) for _ in range(100)))

    monkeypatch.setattr(Database, "transact", counting)
    asyncio.run(run_many())
    assert sum(batches) >= 200 and len(batches) < 20


def test_the_event_loop_runs_while_another_process_holds_the_lock(sqlite_url, path):
    async def count_turns_until_refused():
        async with AsyncJobs(sqlite_url) as jobs:
            with closing(sqlite3.connect(path, isolation_level=None)) as other:
                other.execute("BEGIN IMMEDIATE")
                run, turns = asyncio.ensure_future(jobs.run(REPORT, pytest.fail)), 0
                while not run.done():
                    await asyncio.sleep(0.01)
                    turns += 1
                with pytest.raises(StoreUnavailable):
                    run.result()
                return turns

    assert asyncio.run(count_turns_until_refused()) > 20
