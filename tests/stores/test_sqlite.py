import asyncio
import gzip
import os
import shutil
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from longrun import (
    AsyncJobs,
    AsyncLimiter,
    ConfigError,
    Jobs,
    Kind,
    Limit,
    Limiter,
    StoreMisconfigured,
    StoreUnavailable,
)
from longrun.core.errors import ResultTooLarge
from longrun.runtime.base import Runtime
from longrun.runtime.loops import current_runtime
from longrun.stores import Admission, Blob, Rate, State, open_store
from longrun.stores.sqlite import files
from longrun.stores.sqlite.database import Database
from longrun.testing import VirtualClock
from longrun.testing.conformance.driver import LEASE, Driver, new_claim

REPORT = Kind("report", keep=10, remember=10)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "longrun.db"


@pytest.fixture
def driver(sqlite_url):
    with Driver(open_store(sqlite_url)) as driver:
        yield driver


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
    query(path, "PRAGMA user_version = 3")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (make_newer, "format version 3, from a newer longrun"),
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

    def counting(self, steps):
        batches.append(len(steps))
        return transact(self, steps)

    async def nothing():
        pass

    async def run_many():
        async with AsyncJobs(sqlite_url) as jobs:
            await asyncio.gather(*(jobs.run(REPORT, nothing, account=n) for n in range(1, 101)))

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


async def once_unlocked(file, *steps):
    """Only the event loop lets go of the lock, so a step that waited on the loop would fail."""
    with closing(sqlite3.connect(file, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        results = asyncio.gather(*steps)
        await asyncio.sleep(0.05)
        assert not results.done()
    return await results


def test_draws_and_leases_that_meet_a_lock_leave_the_event_loop_and_count_once(driver, path):
    buckets, slots, wide, narrow = (
        driver.session.buckets, driver.session.slots, Rate(99, 1e6, 99), Rate(40, 1e6, 40)
    )  # fmt: skip
    draws = [("wide", "acme", wide, 1), ("narrow", "acme", narrow, 1), ("last", "acme", wide, 1)]

    async def main():
        runtime, steps = current_runtime(), []
        await buckets.take(runtime, draws)
        for number in range(60):  # More rows than a statement takes, so some steps straddle two.
            steps += buckets.take(runtime, draws), slots.hold(runtime, ("pool", str(number)), 7)
        return await once_unlocked(f"{path}-limits", *steps)

    results = asyncio.run(main())
    assert [[it.remaining for it in decisions] for decisions in results[::2]] == [
        *([97 - number, 38 - number, 97 - number] for number in range(39)),
        *([97 - number, 0] for number in range(39, 60)),
    ]
    assert results[1::2] == [True] * 7 + [False] * 53


def test_a_poll_that_meets_a_lock_leaves_the_event_loop_and_counts_as_use(driver, path):
    older, newer = driver.complete(new_claim("older")), driver.complete(new_claim("newer"))

    async def main():
        read = driver.session.jobs.read(current_runtime(), older.account, older.id)
        return await once_unlocked(path, read)

    [job] = asyncio.run(main())
    assert job.answer.body == b"done"
    assert query(path, "SELECT id FROM jobs ORDER BY used") == [(newer.id,), (older.id,)]


def test_an_event_loop_leaves_checkpoints_to_a_thread(sqlite_url, path, monkeypatch):
    limit, file, hand_overs, call = Limit("9999/day"), Path(f"{path}-limits"), [], Runtime.call

    def noting(*arguments, **options):
        hand_overs.append(file.exists() and file.stat().st_size)
        return call(*arguments, **options)

    async def main():
        async with AsyncLimiter(sqlite_url) as limiter:
            for caller in range(2500):
                before = len(hand_overs), file.exists() and file.stat().st_size
                await limiter.hit(limit, caller)
                assert len(hand_overs) > before[0] or file.stat().st_size == before[1]
            assert len(hand_overs) == 3 and file.stat().st_size > hand_overs[-1] > hand_overs[1]

    monkeypatch.setattr(Runtime, "call", noting)
    asyncio.run(main())


@pytest.mark.parametrize("part", ["jobs", "buckets"])
def test_an_event_loop_leaves_closing_a_failed_file_to_a_thread(driver, part, monkeypatch):
    older, _ = driver.complete(new_claim("older")), driver.complete(new_claim("newer"))
    steps, closers = getattr(driver.session, part), []

    async def main():
        runtime, draws = current_runtime(), [("limit", "acme", Rate(9, 1e6, 9), 1)]
        await driver.session.buckets.take(runtime, draws)
        steps.db.cursor.execute("PRAGMA query_only = ON")
        with suppress(StoreUnavailable):
            if part == "jobs":
                await steps.read(runtime, older.account, older.id)
            else:
                await steps.take(runtime, draws)

    monkeypatch.setattr(
        files, "remove_log_if_replaced", lambda *_: closers.append(threading.current_thread())
    )
    asyncio.run(main())
    assert closers and threading.current_thread() not in closers


@pytest.mark.parametrize(
    "url",
    [
        "sqlite+aiosqlite:///{}",
        "sqlite+pysqlite:///{}?check_same_thread=false&timeout=20",
        "sqlite:///file:{}?mode=rwc&cache=shared&uri=true",
        "sqlite:///{}?transaction_mode=IMMEDIATE&init_command=PRAGMA%20synchronous%3DOFF",
        "spatialite:///{}",
    ],
)
def test_the_url_of_another_library_names_the_same_file(path, url):
    assert open_store(url.format(path)).path == path


@pytest.mark.parametrize("option", ["mode=ro", "mode=memory", "immutable=1", "nolock=1", "typo=1"])
def test_an_option_that_cannot_be_followed_is_named(sqlite_url, option):
    with pytest.raises(ConfigError, match=option.partition("=")[0]):
        open_store(f"{sqlite_url}?{option}")


def test_an_old_sqlite_is_refused_with_its_version(sqlite_url, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.22.0")
    with pytest.raises(StoreMisconfigured, match=r"3\.24 or later.*3\.22\.0"):
        open_store(sqlite_url)


def test_many_migrate_a_file_at_once_and_leave_it_open_to_format_1(sqlite_url, path):
    packed = Path(__file__).parent / "fixtures/format-1/longrun.db.gz"
    path.write_bytes(gzip.decompress(packed.read_bytes()))
    before = query(path, "SELECT id, key, state FROM jobs")

    def claim(_):
        with Driver(open_store(sqlite_url), namespace="new", real_time=True) as it:
            return it.claim(new_claim("one-key"))

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(claim, range(16))).count(Admission.STARTED) == 1
    assert query(path, "SELECT id, key, state FROM jobs")[:-1] == before
    assert query(path, "SELECT * FROM pragma_user_version, format_2") == [(1, 2)]


def test_no_write_lock_is_held_between_two_calls_into_sqlite(sqlite_url, path, monkeypatch):
    held, connect = [], sqlite3.connect

    class Cursor(sqlite3.Cursor):
        def execute(self, *statement):
            super().execute(*statement)
            with closing(connect(self.connection.path, timeout=0)) as other:
                try:
                    held.append(not other.execute("BEGIN IMMEDIATE"))
                except sqlite3.OperationalError:
                    held.append(True)
            return self

    class Connection(sqlite3.Connection):
        def __init__(self, path, *args, **options):
            super().__init__(path, *args, **options)
            self.path = path

        def cursor(self):
            return super().cursor(Cursor)

    monkeypatch.setattr(sqlite3, "connect", Connection)
    with Driver(open_store(sqlite_url)) as it:
        it.listed(), it.hold("a"), held.clear()  # Making the files takes several calls.
        job = it.start(new_claim("key"))
        it.renew(job), it.append(job, Blob.STEPS, 0, [b"a", b"b"]), it.finish(job)
        it.take_all([Rate(5, 60, 5), Rate(9, 60, 9)]), it.hold("a"), it.release("a")
    assert held and not any(held)


def test_polls_replays_and_lists_take_no_lock(driver, path):
    running, done = driver.start(new_claim("running")), driver.complete(new_claim("done"))
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert (driver.state(running), driver.body(done)) == (State.RUNNING, b"done")
        assert driver.found(new_claim("done")).answer.body == b"done"
        assert driver.listed() == [done.id, running.id]


def test_a_clock_read_before_the_lock_ends_no_lease_and_refills_nothing(driver):
    rate = Rate(1, 2, 1)
    driver.elapsed = 3
    job = driver.start(new_claim("early"))
    assert driver.hold("a", size=1) and driver.take(rate)
    driver.elapsed = 0
    assert driver.claim(new_claim("late"), cap=1) is Admission.ACCOUNT_FULL
    assert not driver.hold("b", size=1) and not driver.take(rate)
    driver.elapsed = 3
    assert driver.state(job) is State.RUNNING and not driver.take(rate)


def test_leases_lapse_with_a_reboot(driver):
    driver.elapsed = 9000
    plain, resumable = (driver.start(new_claim(twin="", resume_within=it)) for it in (0, 600))
    driver.hold("a", size=1)
    driver.elapsed = LEASE
    assert driver.claim(new_claim("next"), cap=2) is Admission.STARTED
    assert (driver.state(plain), driver.lapsed()) == (State.INTERRUPTED, {resumable.id: 1})
    assert driver.take_over(resumable, 1, "taker") and driver.hold("b", size=1)


@pytest.mark.parametrize("size", [0, 20_000], ids=["keys", "answers"])
def test_a_flood_on_a_nearly_full_disk_leaves_room_for_others(driver, path, monkeypatch, size):
    def disk_usage(_):
        [(used,)] = query(path, "SELECT page_count * 4096 FROM pragma_page_count")
        return usage._replace(free=300_000 - used)

    usage, kept = shutil.disk_usage(path.parent), driver.complete(new_claim("first"))
    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    while (found := driver.claim(job := new_claim(os.urandom(16).hex()))) is Admission.STARTED:
        driver.finish(job, bytes(size))
    assert found is Admission.NO_ROOM
    assert driver.found(new_claim("first")).claim.id == kept.id
    quiet = driver.start(new_claim("key", account="quiet"))
    with pytest.raises(ResultTooLarge):
        driver.append(quiet, Blob.ANSWER, 0, [bytes(1 << 20)])


def test_a_file_that_replaced_an_open_one_does_not_get_its_log(sqlite_url, path, tmp_path):
    with Jobs(f"sqlite:///{tmp_path}/backup.db") as jobs:
        jobs.run(REPORT, str, "backup", key="report-1")
    with Jobs(sqlite_url) as jobs:
        jobs.run(REPORT, str, "replaced", key="report-1")
        (tmp_path / "backup.db").replace(path)
    with Jobs(sqlite_url) as jobs:
        assert jobs.run(REPORT, pytest.fail, "backup", key="report-1").result == "backup"
