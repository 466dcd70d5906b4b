"""A Redis that goes away, hangs, forgets, repeats itself or would evict."""

import resource

import pytest

from tests.processes.calls import ACCOUNT_FULL, POOL_FULL, UNAVAILABLE
from tests.processes.outage import IMPATIENT, Outage, lose_the_reply_to_a_claim
from tests.support.processes import eventually
from tests.support.redis_servers import RedisServer

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")
FORGETFUL = ("--appendonly", "no")


@pytest.mark.parametrize("options", [DURABLE, FORGETFUL], ids=["with-disk", "without-disk"])
def test_redis_is_killed_and_restarted(deploy, tmp_path, options):
    with RedisServer(tmp_path, *options) as redis:
        site = deploy(f"{redis.url}?allow_data_loss={options is FORGETFUL}")
        worker, witness = site.start_many(2, **IMPATIENT)
        outage = Outage(site, worker)

        redis.kill()
        outage.check_during()
        assert witness.poll(outage.earlier.job_id).outcome == UNAVAILABLE

        redis.start()
        outage.check_after(witness)
        assert witness.poll(outage.earlier.job_id).status == (200 if options is DURABLE else 404)


@pytest.mark.parametrize("server", ["uvicorn", "gunicorn-gthread"])
def test_redis_accepts_connections_and_never_answers(proxy, deploy, server):
    site = deploy(proxy.url)
    worker, witness = site.start_many(2, server, **IMPATIENT)
    outage = Outage(site, worker)

    proxy.commands_flow.clear()
    poll = witness.send("GET", f"/jobs/{outage.earlier.job_id}")
    outage.check_during()
    assert poll.reply().outcome == UNAVAILABLE

    proxy.heal()
    outage.check_after(witness)


def test_a_drain_waits_for_the_store_to_take_an_answer(proxy, redis_url, deploy):
    site = deploy(proxy.url)
    worker, witness = site.start(**IMPATIENT), site.start(store=redis_url)
    waiting = worker.submit("job", gate="job")
    site.wait_for("start", "job")
    proxy.refuse()
    site.open_gate("job")
    answer = waiting.reply()
    assert (answer.status, witness.poll(answer.job_id).status) == (200, 202)

    worker.process.terminate()
    eventually(lambda: "Waiting for application shutdown" in worker.output)
    proxy.heal()
    worker.process.wait(20)
    assert witness.poll(answer.job_id).body == answer.body


def test_a_worker_starts_while_redis_is_away(deploy, tmp_path):
    redis = RedisServer(tmp_path)
    worker = deploy(redis.url).start(**IMPATIENT)
    assert worker.run("job").outcome == UNAVAILABLE
    with redis:
        eventually(lambda: worker.run("job").status == 200)


def test_a_claim_that_timed_out_but_landed_is_withdrawn(proxy, redis_url, deploy):
    lose_the_reply_to_a_claim(proxy, redis_url, deploy)


def test_scripts_are_flushed_mid_job(redis_server, redis_url, deploy):
    site = deploy(redis_url)
    worker, witness = site.start_many(2)
    job_id = worker.begin("job")
    assert witness.poll(job_id).status == 202

    redis_server.admin("SCRIPT", "FLUSH")
    site.open_gate("job")
    assert witness.poll(job_id, wait=20).status == 200
    redis_server.admin("SCRIPT", "FLUSH")
    assert worker.run("next").status == 200
    redis_server.admin("SCRIPT", "FLUSH")
    left = [it.get("/limited").headers["X-RateLimit-Remaining"] for it in (worker, witness)]
    assert left == ["4", "3"]


def test_each_command_arrives_twice(proxy, deploy):
    proxy.doubles_commands = True
    site = deploy(proxy.url)
    worker = site.start()

    for name, options in {"small": {}, "large": {"size": 2 << 20}}.items():
        first = worker.run(name, path="/single", **options)
        assert (first.status, first.headers["Idempotent-Replayed"]) == (200, None)
        assert worker.run(name, path="/single", **options).body == first.body
    worker.begin("only", path="/single")
    assert worker.run("extra", path="/single").outcome == ACCOUNT_FULL
    worker.begin("pooled-1", path="/pooled")
    worker.begin("pooled-2", path="/pooled", keyed=False)
    assert worker.run("extra", path="/pooled").outcome == POOL_FULL

    started = [line[1] for line in site.ledger.lines() if line[0] == "start"]
    assert started == ["small", "large", "only", "pooled-1", "pooled-2"]
    assert len(worker.get("/jobs").json["jobs"]) == len(started)
    assert proxy.doubled > len(started)


@pytest.fixture
def room_for_many_sockets():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_a_thousand_waiters_outlive_a_dropped_subscription(
    room_for_many_sockets, proxy, redis_url, deploy
):
    site = deploy(proxy.url)
    # With leases and waits this long, only noticing the drop can answer the waiters in time.
    owner, host = site.start(store=redis_url, lease=600), site.start(lease=600)
    names = [f"job-{number}" for number in range(10)]
    job_ids = [owner.begin(name, gate="all") for name in names]
    waiters = [(name, host.submit(name, gate="all")) for name in names * 100]
    site.wait_for("repeat", times=1000)
    (subscription,) = eventually(proxy.subscriptions)

    proxy.loses_notifications = True
    site.open_gate("all")
    assert all(owner.poll(job_id, wait=20).status == 200 for job_id in job_ids)
    subscription.cut()
    proxy.heal()

    assert all(call.reply().json["name"] == name for name, call in waiters)
    assert len(proxy.links) <= 20


def test_a_redis_that_evicts_is_refused_unless_the_url_allows_it(deploy, tmp_path):
    with RedisServer(
        tmp_path, "--maxmemory", "64mb", "--maxmemory-policy", "volatile-lru"
    ) as redis:
        site = deploy(redis.url)
        with pytest.raises(AssertionError, match=r"(?s)ended.*volatile-lru.*allow_eviction"):
            site.start()

        without_lifespan = site.start("gunicorn")
        assert without_lifespan.run("job").outcome == UNAVAILABLE
        assert "volatile-lru" in without_lifespan.output
        assert site.runs("job") == 0

        assert site.start(store=f"{redis.url}?allow_eviction=true").run("job").status == 200


def test_redis_is_out_of_memory(deploy, tmp_path):
    with RedisServer(tmp_path) as redis:
        site = deploy(redis.url)
        worker = site.start(**IMPATIENT)
        earlier = worker.run("earlier")

        redis.admin("CONFIG", "SET", "maxmemory", "1")
        assert worker.run("refused").status == 503
        assert site.runs("refused") == 0

        redis.admin("CONFIG", "SET", "maxmemory", "0")
        assert worker.run("earlier").body == earlier.body
        assert worker.run("refused").status == 200
