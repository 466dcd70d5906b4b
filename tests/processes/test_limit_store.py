"""Jobs in one store, and limits and pools in another."""

import time

import pytest
from msgspec.structs import replace
from starlette.applications import Starlette
from starlette.testclient import TestClient

from longrun import ConfigError, Longrun, StoreMisconfigured, as_job, single_account
from longrun.starlette import install
from longrun.stores import MemoryStore
from tests.processes.calls import POOL_FULL, UNAVAILABLE
from tests.processes.deployment import LEASE
from tests.support.redis_servers import RedisServer


def test_a_stock_redis_counts_for_all_workers_even_while_the_jobs_store_is_away(
    proxy, redis_server, tmp_path, deploy
):
    with RedisServer(tmp_path, "--appendonly", "no", "--maxmemory-policy", "allkeys-lru") as stock:
        site = deploy(proxy.url)
        worker, witness = site.start_many(2, limit_store=stock.url, lease=LEASE)
        statuses = [it.get("/limited").status for it in (worker, witness) * 3]
        assert [status == 429 for status in statuses] == [False] * 5 + [True]
        for name in "ab":
            worker.begin(name, path="/pooled")
        assert {key.split(b":")[2] for key in stock.admin("KEYS", "*")} == {b"bucket", b"pool"}
        of_jobs = {key.split(b":")[2] for key in redis_server.admin("KEYS", "*")}
        assert of_jobs - {b"{/}index"} == {b"{acme}"}  # The index is written a moment later.

        proxy.refuse()
        time.sleep(1.5 * LEASE)
        assert witness.run("job").outcome == UNAVAILABLE
        assert witness.run("plain", path="/plain").outcome == POOL_FULL


def test_slots_outlast_a_blocked_hub(sqlite_url, redis_url, deploy):
    site = deploy(sqlite_url)
    settings = {"limit_store": redis_url, "lease": LEASE}
    worker, witness = site.start("gunicorn-gevent", **settings), site.start(**settings)
    worker.begin("first", path="/pooled")
    call = worker.submit("blocker", path="/pooled", blocks=3)
    site.wait_for("start", "blocker")
    time.sleep(1.5 * LEASE)
    assert witness.run("third", path="/pooled").outcome == POOL_FULL
    call.hang_up()


def test_limits_in_memory_refuse_several_workers(sqlite_url, deploy):
    worker = deploy(sqlite_url).start("gunicorn", "-w", "2", limit_store="memory://")
    assert worker.get("/limited").status >= 500
    assert "limit_store" in worker.output


def test_close_lets_go_of_both_stores():
    closed = []

    class Noting(MemoryStore):
        def open(self, terms):
            return replace(super().open(terms), close=lambda: closed.append(self))

    stores = [Noting(), Noting()]
    Longrun(stores[0], identify=single_account(), limit_store=stores[1]).close()
    assert closed == stores


@pytest.mark.parametrize("setting", ["store", "limit_store"])
def test_a_wrong_password_stops_start_up(redis_url, setting):
    stores = {"store": "memory://", setting: redis_url.replace("://", "://ann:wrong@")}
    app = Starlette()
    app.add_route("/exports", as_job()(lambda request: None))
    install(app, Longrun(**stores, identify=single_account()))
    with pytest.raises(ConfigError, match="password") as refusal, TestClient(app):
        pass
    assert refusal.type is StoreMisconfigured
    assert ("limit_store" in str(refusal.value)) == (setting == "limit_store")


def test_a_wrong_limit_store_is_named():
    with pytest.raises(ConfigError, match=r"limit_store.*unknown scheme 'amqp'"):
        Longrun("memory://", identify=single_account(), limit_store="amqp://localhost")
