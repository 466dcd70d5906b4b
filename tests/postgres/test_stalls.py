"""Trips that are stuck, large or failing, and what they cost the others."""

import asyncio
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from longrun import StoreUnavailable
from longrun.runtime.loops import current_runtime
from longrun.runtime.threads import THREADS, run_blocking
from longrun.stores import Renewal, Terms, Verdict, open_store
from longrun.stores.postgres import line
from longrun.testing.conformance.driver import Driver, new_claim
from tests.support.postgres_server import PostgresServer
from tests.support.postgres_setups import PgBouncer, new_database, require_standby
from tests.support.processes import eventually

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture(scope="module")
def lone_server():
    with PostgresServer("-c", "synchronous_commit=local") as server, PgBouncer(server) as pooler:
        server.pooler = pooler
        yield server


@pytest.fixture(params=["direct", "pooled"])
def lone_url(lone_server, request):
    """A database that hides warnings, on a server that will never have a standby."""
    url = new_database(lone_server, client_min_messages="error")
    yield lone_server.pooler.instead_of(url) if request.param == "pooled" else url
    require_standby(lone_server, "")


def assert_unconfirmed(server, step, *arguments):
    with ThreadPoolExecutor() as threads:
        call = threads.submit(step, *arguments)
        while not call.done():
            server.admin(f"SELECT pg_cancel_backend(pid) {WAITING}")
    with pytest.raises(StoreUnavailable, match="no standby confirmed"):
        call.result()


def test_nobody_gets_what_no_standby_confirmed(lone_server, lone_url):
    with Driver(open_store(lone_url)) as it:
        job = it.start(new_claim("key"))
        require_standby(lone_server)
        assert_unconfirmed(lone_server, it.claim, new_claim("other"))
        assert_unconfirmed(lone_server, it.finish, job)
        assert_unconfirmed(lone_server, it.read, job)
        assert_unconfirmed(lone_server, it.claim, new_claim("key"))

        require_standby(lone_server, "")
        assert it.body(job) == b"done"
        require_standby(lone_server)
        assert it.body(job) == b"done"  # One reader has confirmed it for all.


def test_a_trip_that_timed_out_leaves_no_backend_waiting(lone_server, lone_url):
    store = open_store(lone_url)
    with Driver(store) as it, closing(store.open(Terms(patience=0.5))) as hasty:
        it.accounts()
        require_standby(lone_server)
        with pytest.raises(StoreUnavailable, match="did not answer"):
            run_blocking(hasty.jobs.claim(THREADS, new_claim(), 9, True))
        eventually(lambda: not lone_server.admin(f"SELECT pid {WAITING}"))


def test_a_stuck_account_or_job_stops_no_other_renewal(postgres_server, postgres_url):
    with closing(open_store(postgres_url).open(Terms(patience=1))) as hasty:
        stuck, other = jobs = [new_claim(key) for key in ("stuck", "other")]
        for job in jobs:
            run_blocking(hasty.jobs.claim(THREADS, job, 9, True))

        def renew(progress):
            renewals = [Renewal(job, 1, progress) for job in jobs]
            assert run_blocking(hasty.jobs.renew(THREADS, renewals, 30)) == [Verdict.GO_ON] * 2
            return dict(postgres_server.admin("SELECT id, progress FROM longrun.jobs"))

        with psycopg.connect(postgres_url) as holder:
            holder.execute("SELECT pg_advisory_lock(1819242087, generate_series(0, 1023))")
            assert renew(b"1") == {stuck.id: b"1", other.id: b"1"}
            holder.execute("SELECT FROM longrun.jobs WHERE id = %s FOR UPDATE", [stuck.id])
            assert renew(b"2") == {stuck.id: b"1", other.id: b"2"}


def test_a_burst_for_one_answer_shares_its_reads_and_gets_small_replies(postgres_url, monkeypatch):
    body, sizes, travel = os.urandom(1 << 20), [], line.Line.travel

    async def measured(*arguments):
        result = await travel(*arguments)
        sizes.append(len(result.get_value(0, 1)) >> 20)
        return result

    async def burst(step, count):
        found = await asyncio.gather(*(step(current_runtime()) for _ in range(count)))
        assert all(it.answer.body == body for it in found)

    with Driver(open_store(postgres_url)) as it:
        job, jobs = it.complete(new_claim("key"), body), it.session.jobs
        monkeypatch.setattr(line.Line, "travel", measured)
        asyncio.run(burst(lambda runtime: jobs.read(runtime, "acme", job.id), 60))
        assert sum(sizes) <= 4
        asyncio.run(burst(lambda runtime: jobs.claim(runtime, new_claim("key"), 9, True), 12))
        assert max(sizes) == 4


def test_a_statement_that_fails_is_not_resent_and_keeps_its_connection(postgres_server):
    url = new_database(postgres_server)
    backends = "SELECT pid FROM pg_stat_activity WHERE application_name = 'failing'"
    with Driver(open_store(url + "?application_name=failing")) as it:
        job = it.start(new_claim())
        before = postgres_server.admin(backends)
        with psycopg.connect(url) as admin:
            admin.execute("ALTER TABLE longrun.jobs ADD CHECK (key <> 'bad')")
        with pytest.raises(StoreUnavailable, match="check constraint"):
            it.claim(new_claim("bad"))
        assert it.finish(job) == 0
        assert postgres_server.admin(backends) == before


def test_a_connection_that_arrives_after_close_is_closed(proxy, postgres_server):
    sessions = "SELECT pid FROM pg_stat_activity WHERE application_name = 'late'"
    store = open_store(proxy.url + "?application_name=late&sslmode=disable&connect_timeout=30")
    proxy.replies_flow.clear()
    with closing(store.open(Terms(patience=0.1))) as session, pytest.raises(StoreUnavailable):
        run_blocking(session.jobs.check(THREADS))
    eventually(lambda: postgres_server.admin(sessions))
    proxy.heal()
    eventually(lambda: not postgres_server.admin(sessions))


def test_the_listener_outlives_a_waiter_that_raises(postgres_url, caplog):
    with Driver(open_store(postgres_url)) as it:
        job, woken, errors = it.complete(new_claim()), threading.Event(), [ValueError("broken")]

        def wake():
            if errors:
                raise errors.pop()
            woken.set()

        it.session.news.watch(job.id, wake)
        assert woken.wait(20)
        it.session.news.unwatch(job.id, wake)
    assert "ValueError: broken" in caplog.text


def test_a_listener_that_is_turned_away_rests(postgres_server):
    def refusals():
        return postgres_server.output.count('role "stranger" does not exist')

    store = open_store(postgres_server.url.replace("postgres@", "stranger@"))
    with closing(store.open(Terms())) as session:
        session.news.watch("job", bool)
        eventually(refusals)
        time.sleep(0.6)
        session.news.unwatch("job", bool)
    assert refusals() == 1
