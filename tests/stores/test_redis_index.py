"""The index over all accounts, which is written behind the jobs' backs."""

import subprocess
import sys
import threading
from contextlib import closing

import pytest

from longrun import Jobs, Kind
from longrun.core.account_lru import Allowance
from longrun.stores import Query, open_store
from longrun.testing.conformance.driver import KEEP, REMEMBER, Driver, new_claim
from tests.processes.redis_proxy import RedisProxy
from tests.support.processes import eventually
from tests.support.redis_failover import SentinelGroup


def entries(server, pattern):
    shelves = server.admin("KEYS", f"*index:{pattern}")
    return sum(server.admin("ZCARD", shelf) for shelf in shelves)


@pytest.mark.parametrize("url", ["redis_url", "cluster_url"])
def test_jobs_whose_worker_died_before_it_wrote_the_index_are_found(request, url):
    store = open_store(request.getfixturevalue(url))
    with Driver(store) as silent, Driver(store, namespace=silent.namespace) as operator:
        jobs = [silent.start(new_claim(f"key-{it}", account=f"{it}/ü}}")) for it in range(6)]
        jobs.append(silent.start(new_claim("}:job:", account="a")))
        silent.finish(jobs[0])
        assert {job.claim.id for job in operator.search(Query())} == {job.id for job in jobs}
        assert [job.claim.id for job in operator.search(Query(key="key-0"))] == [jobs[0].id]


def test_it_keeps_no_entry_that_nobody_needs_though_nobody_reads_it(redis_url, redis_server):
    with Driver(open_store(redis_url), Allowance(answers=3)) as it:
        for _ in range(4):
            for job in [it.start(new_claim(owner="")) for _ in range(5)]:
                it.finish(job)
            it.session.close()  # Which writes it.
        assert [entries(redis_server, it) for it in ("completed:*", "running", "id:*")] == [
            3,
            0,
            20,
        ]
        it.start(new_claim(owner=""))
        it.session.close()
        it.elapsed += 2 * (KEEP + REMEMBER)
        it.complete(new_claim())
    assert [entries(redis_server, it) for it in ("running", "shelves")] == [0, 2]


def test_an_origin_does_not_outlast_its_answer_though_nobody_looks(redis_url, redis_server):
    with Driver(open_store(redis_url), Allowance(answers=1)) as it:
        evicted, kept, lapsed = (it.start(new_claim(owner="", origin="/private")) for _ in range(3))
        it.finish(evicted)
        it.finish(kept)
    records = redis_server.admin("MGET", *redis_server.admin("KEYS", "*:job:*"))
    assert [b"/private" in it for it in records] == [False] * 3
    origins = {it[-32:].decode(): it for it in redis_server.admin("KEYS", "*:origin:*")}
    assert origins.keys() == {kept.id, lapsed.id}
    a_day_late = 86400 + KEEP + 30  # As under any clock of a test's.
    assert all(0 < redis_server.admin("TTL", it) <= a_day_late for it in origins.values())


def test_what_an_outage_kept_from_the_index_is_written_after_it(redis_url, redis_server):
    with RedisProxy(redis_server.port) as proxy, Driver(open_store(proxy.url)) as it:
        it.complete(new_claim())
        proxy.refuse()
        it.session.close()
        assert entries(redis_server, "completed:*") == 0
        proxy.heal()
    assert entries(redis_server, "completed:*") == 1


def test_a_program_that_closes_nothing_writes_the_index_as_it_exits(redis_url, redis_server):
    program = f"from longrun import *; it = Jobs({redis_url!r}); it.run(Kind('once'), dict)"
    assert not subprocess.run([sys.executable, "-c", program], capture_output=True).stderr
    assert entries(redis_server, "completed:*") == 1


def test_jobs_are_found_and_abandoned_through_sentinels(tmp_path):
    gate = threading.Event()
    with SentinelGroup(tmp_path) as group, Jobs(group.url) as worker:
        with closing(Jobs(group.url)) as operator:
            assert operator.search() == []
            job = worker.run(Kind("export"), gate.wait, 30, wait=0)
            assert [it.id for it in eventually(operator.search, 4)] == [job.id]
            assert operator.abandon(job.id).abandoned
        gate.set()
        assert worker.get(job.id, wait=10).outcome == "interrupted"
