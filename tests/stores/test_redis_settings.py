"""Servers that would forget, deny something, are busy or are nearly full."""

import contextlib
import os
import re
import socket
import threading

import pytest

from longrun.core.errors import ResultTooLarge, StoreMisconfigured, StoreUnavailable
from longrun.runtime.threads import THREADS, run_blocking
from longrun.stores import Admission, Allowance, Blob, InBlob, Rate, State, Verdict, open_store
from longrun.testing.conformance.driver import KEEP, LEASE, Driver, new_claim
from tests.processes.redis_proxy import RedisProxy
from tests.support.processes import PROJECT_ROOT, eventually
from tests.support.redis_servers import RedisServer

STOCK = ("--appendonly", "no")
MIB = bytes(1 << 20)


def driver(url, *allowance, **options):
    return Driver(open_store(url), *allowance, **options)


def check(url):
    with driver(url) as it:
        run_blocking(it.session.jobs.check(THREADS))
        it.complete(new_claim())


def url_of_user(server, *rules):
    server.admin("ACL", "SETUSER", "app", "reset", "on", ">pw", "~*", "+@all", *rules)
    return server.url.replace("//", "//app:pw@")


def connections_so_far(server):
    return server.admin("INFO", "stats")["total_connections_received"]


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.mark.parametrize(
    ("options", "cure", "is_eviction_alone"),
    [
        (STOCK, "set appendonly yes or add a replica.*allow_data_loss", False),
        (("--maxmemory-policy", "allkeys-lru"), "noeviction.*allkeys-lru.*allow_eviction", True),
        (
            (*STOCK, "--maxmemory-policy", "volatile-ttl"),
            "noeviction.*appendonly.*data_loss",
            False,
        ),
        (("--rename-command", "INFO", ""), r"\+info.*allow_data_loss", False),
    ],
)
def test_a_server_that_may_forget_serves_limits_alone(tmp_path, options, cure, is_eviction_alone):
    with RedisServer(tmp_path, *options) as server, driver(server.url) as it:
        for use in (lambda: check(server.url), lambda: it.claim(new_claim())):
            with pytest.raises(StoreMisconfigured, match=cure):
                use()
        assert it.take(Rate(1, 60, 1)) and it.hold("a")
        check(f"{server.url}?allow_data_loss=true")
        with contextlib.nullcontext() if is_eviction_alone else pytest.raises(StoreMisconfigured):
            check(f"{server.url}?allow_eviction=true")


def test_a_server_that_omits_its_policy_is_refused(server):
    with RedisProxy(server.port) as proxy:
        proxy.rewrite = (b"maxmemory_policy:", b"something_hidden:")
        with pytest.raises(StoreMisconfigured, match=r"not shown by INFO.*allow_eviction"):
            check(proxy.url)
        check(f"{proxy.url}?allow_eviction=true")


def test_a_replica_counts_even_while_it_is_away(tmp_path):
    with RedisServer(tmp_path, *STOCK, "--repl-diskless-sync-delay", 0) as primary:
        with RedisServer(tmp_path, *STOCK, "--replicaof", "127.0.0.1", primary.port) as replica:
            eventually(lambda: "Finished with success" in replica.output)
            check(primary.url)
        eventually(lambda: not primary.admin("INFO", "replication")["connected_slaves"])
        check(primary.url)


@pytest.mark.parametrize("rule", ["resetchannels", "-@pubsub"])
def test_a_user_with_no_channel_is_named_and_its_waiters_look(server, caplog, rule):
    url = url_of_user(server, "&*", rule)
    check(url)
    assert "denies longrun its channel" in caplog.text
    with driver(url, real_time=True) as it:
        job, news = it.start(new_claim()), threading.Semaphore(0)
        it.session.news.watch(job.id, news.release)
        before = connections_so_far(server)
        assert it.state(job) is State.RUNNING
        it.request_stop(job)
        it.finish(job)
        assert (it.body(job), it.listed()) == (b"done", [job.id])
        assert all(news.acquire(timeout=10) for _ in range(6))
        assert connections_so_far(server) - before <= 3
        it.session.news.unwatch(job.id, news.release)


@pytest.mark.parametrize(
    ("rules", "named"),
    [
        (["-@dangerous"], r"\+info"),
        (["-zcard", "-unlink"], "UNLINK ZCARD"),
        (["resetkeys", "~other:*"], "GET.* on ~conformance"),
        (["-@scripting"], "eval"),
    ],
)
def test_what_a_user_lacks_is_named_before_any_write_and_with_no_storm(server, rules, named):
    with driver(url_of_user(server, "&*", *rules)) as it:
        before = connections_so_far(server)
        for _ in range(50):
            with pytest.raises(StoreMisconfigured, match=named):
                it.claim(new_claim())
        assert connections_so_far(server) - before < 10
    assert server.admin("DBSIZE") == 0


def test_a_user_without_dangerous_commands_needs_only_info(server):
    check(url_of_user(server, "-@dangerous", "+info"))
    with driver(url_of_user(server, "-@dangerous") + "?allow_data_loss=true") as it:
        job = it.start(new_claim())
        assert it.append(job, Blob.ANSWER, 0, [MIB]) is Verdict.GO_ON
        it.finish(job, InBlob(len(MIB)))
        it.start(new_claim())
        assert it.accounts() == ["acme"]


def test_the_greeting_asks_for_every_command_that_a_job_needs():
    folder = PROJECT_ROOT / "longrun/stores/redis/lua"
    sources = "".join(path.read_text() for path in folder.glob("jobs/*.lua"))
    sources += (folder / "job.lua").read_text() + (folder / "step.lua").read_text()
    needed = re.search(r"\[\[(.*)]]", (folder / "greeting.lua").read_text(), re.S)[1]
    assert set(needed.split()) == set(re.findall(r"\bcall\('(\w+)'", sources))


def test_waiters_sleep_through_an_outage_and_are_woken_after_it(server):
    with RedisProxy(server.port) as proxy, driver(proxy.url, real_time=True) as it:
        news = threading.Semaphore(0)
        it.session.news.watch("a-job", news.release)
        assert news.acquire(timeout=10)
        proxy.refuse()
        assert not news.acquire(timeout=0.6)
        proxy.heal()
        assert news.acquire(timeout=10)
        it.session.news.unwatch("a-job", news.release)


def assert_is_an_outage(url, sign):
    with driver(f"{url}/1") as it:
        for step in (lambda: it.claim(new_claim()), lambda: it.take(Rate(1, 60, 1))):
            with pytest.raises(StoreUnavailable, match=sign) as failure:
                step()
            assert not isinstance(failure.value, StoreMisconfigured)


@pytest.mark.parametrize("code", ["LOADING", "BUSY", "CLUSTERDOWN", "TRYAGAIN", "MISCONF"])
def test_a_passing_error_on_a_new_connection_is_an_outage(server, code):
    with RedisProxy(server.port) as proxy:
        proxy.rewrite = (b"+OK\r\n", f"-{code} not just now\r\n".encode())
        assert_is_an_outage(proxy.url, code)


def test_a_replica_that_lost_its_primary_is_an_outage(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        stale = ("--replicaof", *silent.getsockname(), "--replica-serve-stale-data", "no")
        with RedisServer(tmp_path, *STOCK, *stale) as replica:
            assert_is_an_outage(replica.url, "MASTERDOWN|stale")


def test_a_server_with_all_the_clients_it_takes_is_an_outage(tmp_path):
    with RedisServer(tmp_path, "--maxclients", 1) as server, driver(server.url) as first:

        def is_connected():
            with contextlib.suppress(StoreUnavailable):
                return first.hold("a")

        eventually(is_connected)
        assert_is_an_outage(server.url, "max number of clients|reset|pipe")


def test_an_answer_larger_than_the_server_harms_nobody_and_leaves_nothing(server):
    server.admin("CONFIG", "SET", "maxmemory", "100mb")
    with driver(server.url) as it:
        job = it.start(new_claim())
        with pytest.raises(ResultTooLarge):
            for offset in range(0, 120, 4):
                it.append(job, Blob.ANSWER, offset, [MIB] * 4)
                assert it.body(it.complete(new_claim(account="other"), b"mine")) == b"mine"
        it.finish(job, state=State.TOO_LARGE)
        assert (it.state(job), server.admin("KEYS", "*chunks*")) == (State.TOO_LARGE, [])


def test_running_jobs_get_through_a_full_server(server):
    with driver(server.url) as it:
        small, large, unwanted, dead = (it.start(new_claim(twin="")) for _ in range(4))
        resumable = it.start(new_claim("key", resume_within=60))
        assert it.hold("a", size=1)
        server.admin("CONFIG", "SET", "maxmemory", 1)
        assert it.claim(new_claim(account="other")) is Admission.NO_ROOM
        it.elapsed += LEASE - 1
        it.request_stop(small)
        it.withdraw(unwanted)
        it.renew_slot("a")
        assert [it.renew(small), it.renew(large)] == [Verdict.STOP, Verdict.GO_ON]
        it.elapsed += 1
        assert (it.state(dead), it.read(unwanted)) == (State.INTERRUPTED, None)
        assert not it.hold("b", size=1)
        assert it.lapsed() and it.take_over(resumable, 1, "a")
        assert it.append(resumable, Blob.STEPS, 0, [b"step"], attempt=2) is Verdict.GO_ON
        with pytest.raises(ResultTooLarge):
            it.append(large, Blob.ANSWER, 0, [MIB])
        it.finish(large, state=State.TOO_LARGE)
        it.finish(small, MIB)
        assert (it.state(large), it.body(small)) == (State.TOO_LARGE, MIB)


@pytest.mark.parametrize("body", [b"", bytes(100_000)], ids=["keys", "answers"])
def test_an_account_that_floods_is_refused_while_others_have_room(server, body):
    used = server.admin("INFO", "memory")["used_memory"]
    server.admin("CONFIG", "SET", "maxmemory", used + 2_000_000)
    with driver(server.url, Allowance(answers=100)) as it:
        while it.claim(job := new_claim(os.urandom(18).hex())) is Admission.STARTED:
            it.finish(job, body)
        for number in range(100):
            it.complete(new_claim(f"key-{number}", account="quiet"))
        assert it.claim(new_claim("one-more")) is Admission.NO_ROOM
        if body:
            it.elapsed += KEEP
            it.start(new_claim("after-its-answers-expired"))
