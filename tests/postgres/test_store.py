"""What the store does with its connections, commits and tables."""

import asyncio
import os
import random
import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
import trio

from longrun import AsyncJobs, Jobs, Kind, StoreUnavailable
from longrun.runtime.loops import current_runtime
from longrun.runtime.threads import THREADS, run_blocking
from longrun.stores import (
    Admission,
    Allowance,
    Answer,
    Blob,
    MemoryStore,
    Outcome,
    Rate,
    State,
    Terms,
    Verdict,
    open_store,
)
from longrun.testing import VirtualClock
from longrun.testing.conformance.driver import KEEP, REMEMBER, Driver, new_claim
from tests.support.postgres_server import PostgresServer
from tests.support.postgres_setups import crash, new_database, require_standby
from tests.support.processes import eventually

DONE = Outcome(State.COMPLETED, Answer(200, [], b"done"))
PLENTY = Rate(10**6, 10**6, 10**6)


async def work(session, runtime, account="acme"):
    job = new_claim(os.urandom(8).hex(), account=account)
    assert await session.jobs.claim(runtime, job, 1000, True) is Admission.STARTED
    assert isinstance(await session.jobs.finish(runtime, job, 1, DONE), int)
    assert await session.buckets.take(runtime, [("limit", account, PLENTY, 1)])


def test_a_process_holds_four_connections_whatever_it_does(postgres_server, postgres_url):
    url = postgres_url + "?application_name=counted"
    backends = "SELECT pid FROM pg_stat_activity WHERE application_name = 'counted'"
    drivers = [Driver(open_store(url), real_time=True) for _ in range(3)]
    seen = set()

    async def use(session):
        for _ in range(10):
            await work(session, current_runtime())

    def use_on_threads(it):
        job = it.start(new_claim(twin=""))
        it.session.news.watch(job.id, bool)
        assert it.renew(job) is Verdict.GO_ON
        seen.update(eventually(lambda: len(now := postgres_server.admin(backends)) > 2 and now))
        it.session.news.unwatch(job.id, bool)

    with ThreadPoolExecutor(12) as threads:
        calls = [threads.submit(asyncio.run, use(it.session)) for it in drivers * 2]
        calls += [threads.submit(trio.run, use, it.session) for it in drivers]
        calls += [threads.submit(use_on_threads, it) for it in drivers]
    assert [call.result() for call in calls] == [None] * 12
    eventually(lambda: len(postgres_server.admin(backends)) == 4)
    assert len(seen | set(postgres_server.admin(backends))) == 4
    for it in drivers:
        it.session.close()
    eventually(lambda: not postgres_server.admin(backends))


def test_a_loop_that_blocks_in_mid_trip_holds_up_nobody(postgres_url):
    store = open_store(postgres_url)
    with Driver(store, real_time=True) as it:
        job, large = it.start(new_claim()), it.start(new_claim(twin=""))
        it.append(large, Blob.ANSWER, 0, pieces := [os.urandom(1 << 20)] * 12)

        async def block():
            reading = it.session.jobs.read_blob(current_runtime(), large, Blob.ANSWER, 0, 12)
            task = asyncio.ensure_future(reading)
            await asyncio.sleep(0)  # It is sent, and its reply is more than a socket holds.
            assert not task.done()
            assert it.renew(job) is Verdict.GO_ON
            assert it.finish(job) == 0
            assert await task == pieces

        asyncio.run(block())


def test_a_process_with_no_descriptor_to_spare_still_stores_an_answer(postgres_url):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)

    async def work():
        return "done"

    async def main(most_descriptors):
        jobs = AsyncJobs(postgres_url)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, limits[1]))
        try:
            return (await jobs.run(Kind("report"), work)).result
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
            await jobs.aclose()

    with Jobs(postgres_url) as keeps_it_connected:
        keeps_it_connected.run(Kind("report"), int)
        assert asyncio.run(main(limits[0])) == asyncio.run(main(3)) == "done"


def test_a_cancelled_step_leaves_its_reply_to_nobody_else(postgres_url):
    with Driver(open_store(postgres_url)) as it:
        first, second = it.complete(new_claim(), b"first"), it.complete(new_claim(), b"second")

        async def cancel_a_read():
            task = asyncio.ensure_future(it.session.jobs.read(current_runtime(), "acme", first.id))
            await asyncio.sleep(0)
            task.cancel()

        asyncio.run(cancel_a_read())
        assert it.body(second) == b"second"


def test_concurrent_steps_share_a_commit(postgres_server, postgres_url):
    async def all_at_once(session):
        await asyncio.gather(*(work(session, current_runtime()) for _ in range(100)))

    with closing(open_store(postgres_url).open(Terms())) as session:
        asyncio.run(all_at_once(session))
    query = "SELECT count(*), count(DISTINCT xmin::text) FROM longrun.jobs"
    [(jobs, commits)] = postgres_server.admin(query)
    assert jobs == 100 and commits <= 10


def test_crossing_batches_of_several_processes_never_deadlock(postgres_server):
    url = new_database(postgres_server, deadlock_timeout="10ms")

    async def shuffled(number):
        # Each URL has connections of its own, as another process would.
        store, order = open_store(f"{url}?application_name={number}"), random.Random(number)
        with closing(store.open(Terms(allowance=Allowance(answers=3), patience=30))) as session:
            for _ in range(10):
                accounts = order.sample("abcdefghijkl", 12)
                await asyncio.gather(*(work(session, current_runtime(), it) for it in accounts))

    logged = len(postgres_server.output)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(asyncio.run, map(shuffled, range(4))))
    assert "deadlock" not in postgres_server.output[logged:]
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT answers FROM longrun.lrus").fetchall() == [(3,)] * 12


def test_claims_and_answers_outlive_a_crash_though_the_server_would_not_wait():
    with PostgresServer("-c", "synchronous_commit=off") as server:
        it = Driver(open_store(server.url))
        for step, state in [(it.start, State.RUNNING), (it.complete, State.COMPLETED)]:
            it.accounts()
            query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"
            [(writer,)] = eventually(lambda query=query: server.admin(query))
            # Nothing is written now but by a commit that waits. An idle writer holds no lock.
            idle = f"{query} AND wait_event = 'WalWriterMain'"
            eventually(lambda idle=idle: server.admin(idle))
            os.kill(writer, signal.SIGSTOP)
            job = step(new_claim(twin=""))
            os.kill(writer, signal.SIGKILL)  # The server takes that for a crash.
            eventually(lambda w=writer: f"PID {w}" in server.output)
            crash(server)
            server.start()
            assert it.state(job) is state
        it.session.close()


def test_only_claims_and_answers_wait_for_a_standby():
    with PostgresServer("-c", "synchronous_commit=local") as server:
        store = open_store(server.url)
        with Driver(store) as it, closing(store.open(Terms(patience=0.3))) as hasty:
            running, _ = it.start(new_claim()), it.complete(new_claim("older"))
            it.complete(new_claim("newer"))
            require_standby(server)
            stuck = new_claim("stuck", account="other")

            def claim():
                return run_blocking(hasty.jobs.claim(THREADS, stuck, 9, True))

            with pytest.raises(StoreUnavailable, match="did not answer"):
                claim()
            assert it.take(PLENTY) and it.hold("a") and it.renew(running) is Verdict.GO_ON
            assert it.found(new_claim("older")).state is State.COMPLETED

            # A wait that is cut short leaves the claim visible, and yet on no standby.
            waits = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
            with ThreadPoolExecutor() as threads:
                again = threads.submit(it.claim, new_claim("cancelled"))
                while not again.done():
                    server.admin(f"SELECT pg_cancel_backend(pid) {waits}")
            with pytest.raises(StoreUnavailable, match="no standby confirmed"):
                again.result()


def test_waiters_are_woken_behind_a_pooler(pgbouncer, postgres_url):
    with Driver(open_store(pgbouncer.instead_of(postgres_url)), real_time=True) as it:
        for _ in range(5):
            job, news = it.start(new_claim()), threading.Event()
            it.session.news.watch(job.id, news.set)
            assert not news.wait(0.15)
            it.finish(job)
            assert news.wait(5)
            it.session.news.unwatch(job.id, news.set)


def test_a_pooled_connection_goes_back_as_it_came(pgbouncer, postgres_server):
    url = new_database(postgres_server, default_transaction_isolation="serializable")
    url, settings = pgbouncer.instead_of(url), "SELECT name, setting FROM pg_settings"
    # PgBouncer itself leaves the last client's name on a connection, for a client that has none.
    app = psycopg.connect(url, autocommit=True, application_name="app")
    with Driver(open_store(url)) as it, app:
        before = set(app.execute(settings))
        it.complete(new_claim()), it.take(PLENTY)
        after = {row for _ in range(3) for row in app.execute(settings)}
    assert {name for name, _ in after - before if not name.startswith("plpgsql.")} == set()


def test_a_waiter_is_woken_by_a_notification(postgres_server, postgres_url):
    with Driver(open_store(postgres_url)) as it, psycopg.connect(postgres_url) as other:
        other.autocommit = True
        other.execute("LISTEN longrun")
        watched = it.start(new_claim())
        it.session.news.watch(watched.id, bool)
        it.read(watched)
        it.complete(new_claim("nobody-waits"))
        it.finish(watched)
        it.session.news.unwatch(watched.id, bool)
        [(ref,)] = postgres_server.admin("SELECT ref FROM longrun.jobs WHERE id = %s", watched.id)
        assert next(other.notifies(timeout=10, stop_after=1)).payload == ref.hex


def test_the_sweep_leaves_no_row(postgres_server, postgres_url):
    tables = ["jobs", "lrus", "pieces", "buckets"]
    counts = "SELECT " + ", ".join(f"(SELECT count(*) FROM longrun.{it})" for it in tables)
    clock = VirtualClock()
    with closing(open_store(postgres_url).open(Terms(clock=clock))) as session:
        for number in range(250):
            run_blocking(work(session, THREADS, f"account-{number}"))
        job = new_claim(keep=KEEP * 10)
        run_blocking(session.jobs.claim(THREADS, job, 1, True))
        run_blocking(session.jobs.append(THREADS, job, 1, Blob.NOTES, 0, [b"note"]))
        run_blocking(session.jobs.finish(THREADS, job, 1, DONE))
        assert postgres_server.admin(counts) == [(251, 251, 1, 250)]
        for seconds, left in [(KEEP, (251, 1, 1, 0)), (REMEMBER, (1, 1, 1, 0)), (1000, (0,) * 4)]:
            clock.advance(seconds + 10)
            eventually(lambda left=left: postgres_server.admin(counts) == [left])


def test_dead_rows_that_a_long_transaction_keeps_go_once_it_ends(postgres_server):
    url = new_database(postgres_server)
    pages = "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM longrun.buckets WHERE ref = %s"
    with (
        closing(open_store(url).open(Terms(allowance=Allowance(answers=5)))) as session,
        psycopg.connect(url, options="-c enable_seqscan=off", autocommit=True) as admin,
    ):

        def pages_for_a_bucket_after(steps):
            for _ in range(steps):
                run_blocking(work(session, THREADS))
            ref = admin.execute("SELECT ref FROM longrun.buckets").fetchone()
            return admin.execute(pages, ref).fetchone()[0][0]["Plan"]["Shared Hit Blocks"]

        usual = pages_for_a_bucket_after(10)
        with psycopg.connect(url) as long:
            long.execute("SELECT pg_current_xact_id()")
            assert pages_for_a_bucket_after(400) > usual + 2
        eventually(lambda: pages_for_a_bucket_after(10) <= usual + 1)
        assert admin.execute("SELECT answers FROM longrun.lrus").fetchall() == [(5,)]


def test_a_step_outwaits_the_servers_own_timeouts(hostile_url):
    with Driver(open_store(hostile_url)) as it, ThreadPoolExecutor() as threads:
        it.accounts()
        patient = "-c idle_in_transaction_session_timeout=0 -c lock_timeout=0"
        with psycopg.connect(hostile_url, options=patient) as other:
            other.execute("LOCK longrun.jobs")
            claim = threads.submit(it.start, new_claim())
            time.sleep(0.6)  # Two tries under its `statement_timeout`, and more.
        assert it.state(claim.result()) is State.RUNNING


def test_jobs_that_somebody_deleted_take_no_room(postgres_server, postgres_url):
    with Driver(open_store(postgres_url), Allowance(answers=2)) as it:
        it.complete(new_claim()), it.complete(new_claim())
        postgres_server.admin("DELETE FROM longrun.jobs")
        jobs = [it.complete(new_claim()) for _ in range(3)]
        assert [it.body(job) for job in jobs] == [None, b"done", b"done"]


def test_time_is_the_servers(postgres_url, monkeypatch):
    began, job = time.time(), new_claim()
    monkeypatch.setattr(time, "time", lambda: 0.0)
    with closing(open_store(postgres_url).open(Terms())) as session:
        run_blocking(session.jobs.claim(THREADS, job, 1, True))
        found = run_blocking(session.jobs.read(THREADS, "acme", job.id))
    assert began <= found.started_at < began + 60 and 0 < found.time_to_live <= 30


@pytest.mark.parametrize("text", ["a\0b", "\udcff\udcfe", "\\x00 '\" ü€😀", "long" * 3000], ids=len)
def test_any_text_gives_what_the_memory_store_gives(store_url, text):
    job = new_claim("key", account=text, kind=text, route=text)

    def results(store):
        with Driver(store, namespace=text[:20]) as it:
            it.start(job)
            it.renew(job, b"\0\xff")
            running = it.read(job)
            it.finish(job, b"\0\xff")
            limits = it.take(Rate(1, 60, 1), text), it.hold(text[:20])
            return running.claim, running.progress, it.body(job), it.accounts(), limits

    assert results(open_store(store_url)) == results(MemoryStore())
