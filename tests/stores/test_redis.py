import asyncio
import subprocess
import sys
from tempfile import TemporaryDirectory

import pytest
from msgspec import msgpack

from longrun import (
    AsyncLimiter,
    ConfigError,
    Jobs,
    Kind,
    Limit,
    Limiter,
    ServerBusy,
    StoreMisconfigured,
    StoreUnavailable,
)
from longrun.stores import Blob, InBlob, Rate, open_store
from longrun.testing.conformance.driver import Driver, new_claim
from tests.support.processes import eventually, free_port, require_program
from tests.support.redis_servers import RedisServer, redis_cluster

REPORT = Kind("report")
FIVE = Limit("5/minute")


def test_every_key_lies_under_the_namespace_and_format_and_hides_its_subject(
    redis_url, redis_server
):
    with Jobs(redis_url, namespace="shop") as jobs, Limiter(redis_url, namespace="shop") as limiter:
        jobs.run(REPORT, bytes, 3_000_000, account="acme", key="report-2027")
        limiter.hit(FIVE, "secret-token")
    keys = redis_server.admin("KEYS", "*")
    assert len(keys) > 5
    assert all(key.startswith(b"shop:1:") and b"secret" not in key for key in keys)


def test_closing_on_an_event_loop_that_goes_on_ends_the_connection(redis_url, redis_server):
    def connections():
        return redis_server.admin("CLIENT", "LIST").count(b"name=closing ")

    async def main():
        async with AsyncLimiter(f"{redis_url}?client_name=closing") as limiter:
            assert await limiter.hit(FIVE, "acme") and connections() == 1
        await asyncio.to_thread(eventually, lambda: not connections())

    asyncio.run(main())


def test_nothing_is_left_once_all_has_expired(redis_url, redis_server):
    with Jobs(redis_url, lease=0.2) as jobs, Limiter(redis_url) as limiter:
        jobs.run(Kind("brief", keep=0.1, remember=0.1), bytes, 2_000_000, key="report-2027")
        limiter.hit(Limit("10/second"), "acme")
    assert redis_server.admin("DBSIZE") > 0
    eventually(lambda: not redis_server.admin("KEYS", "*"))


def test_a_job_lies_where_workers_of_format_1_look_for_it(redis_url, redis_server):
    def stored(*command):
        return redis_server.admin(command[0], "shop:1:{acme}:" + command[1], *command[2:])

    with Driver(open_store(redis_url), namespace="shop") as it:
        job = it.start(new_claim("report-2027"))
        assert stored("GET", "key:report-2027") == job.id.encode()
        entry = job.owner + job.fingerprint + job.id
        assert stored("ZRANGE", "running:export", 0, -1) == [entry.encode()]
        it.append(job, Blob.ANSWER, 0, [b"a", b"b"])
        it.finish(job, InBlob(2), progress=b"[]")
    fields = msgpack.decode(stored("GET", f"job:{job.id}"))
    assert fields[:6] == [job.id, job.kind, job.route, job.owner, job.key, job.fingerprint]
    assert fields[6:12] == [True, job.keep, job.remember, "completed", "[]", False]
    assert fields[13:19] == [1_800_000_000, 1_800_000_000, 30, False, 2, 2]
    assert None not in fields  # Lua would cut the array off there.
    assert stored("HMGET", f"chunks:{job.id}", 0, 1) == [b"a", b"b"]
    assert msgpack.decode(stored("GET", f"answer:{job.id}"))[3] == 2


def test_the_draws_of_a_request_share_one_script(redis_url, redis_server):
    with Driver(open_store(redis_url)) as it:
        it.take(Rate(1, 60, 1))
        redis_server.admin("CONFIG", "RESETSTAT")
        assert all(it.take_all([Rate(size, 60, size) for size in (2, 3, 4)]))
    assert redis_server.admin("INFO", "commandstats")["cmdstat_evalsha"]["calls"] == 1


def test_a_job_that_ended_leaves_the_index_of_those_to_resume(redis_url, redis_server):
    with Driver(open_store(redis_url)) as it:
        it.complete(new_claim())
        assert not redis_server.admin("KEYS", "*resumable")
        it.complete(new_claim(resume_within=60))
        assert redis_server.admin("KEYS", "*resumable")
        it.elapsed += 30
        assert (it.lapsed(), redis_server.admin("KEYS", "*resumable")) == ({}, [])


def test_a_password_is_sent_and_never_shown(tmp_path):
    with RedisServer(tmp_path, "--requirepass", "p@ss/word") as server:
        with Jobs(f"redis://:p%40ss%2Fword@127.0.0.1:{server.port}/2") as jobs:
            assert jobs.run(REPORT, dict).result == {}
        for login in (":hunter2@", "nobody:hunter2@", ""):
            url = f"redis://{login}127.0.0.1:{server.port}"
            for first_use in (Jobs(url).__enter__, lambda url=url: Limiter(url).hit(FIVE, "acme")):
                with pytest.raises(StoreMisconfigured, match="password") as refusal:
                    first_use()
                assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("options", [(), ("--rename-command", "AUTH", "")])
def test_a_password_that_the_server_does_not_want_is_never_shown(tmp_path, options):
    with RedisServer(tmp_path, *options) as server:
        with pytest.raises(StoreMisconfigured, match="password") as refusal:
            Jobs(server.url.replace("//", "//:hunter2@")).run(REPORT, dict)
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis://:hunter2/x@localhost", "percent-encoded"),
        ("redis://:hunter2#x@localhost", "percent-encoded"),
        ("redis://:hunter2@localhost:port", "malformed"),
        ("redis://:hunter2@localhost/first", "malformed"),
        ("redis://:hunter2@localhost?socket_timout=3", "unknown option 'socket_timout'"),
        ("redis://:hunter2@localhost?ssl=true", "unknown option 'ssl'"),
        ("redis://:hunter2@localhost?ssl_cert_reqs=none", "use rediss://"),
        ("rediss://:hunter2@localhost?ssl_ca_cert=ca.pem", "'ssl_ca_cert'"),
        ("unix://:hunter2@", "malformed"),
        ("redis://:hunter2@localhost?allow_data_loss=maybe", "true or false"),
        ("redis://:hunter2@localhost?allow_eviction=maybe", "true or false"),
        ("rediss://:hunter2@localhost?ssl_cert_reqs=some", "wrong option"),
        ("redis+cluster://:hunter2@localhost/3", "only database 0"),
        ("amqp://user:hunter2@localhost", "unknown scheme 'amqp'"),
    ],
)
def test_a_wrong_url_names_its_fault_but_not_its_password(url, cause):
    with pytest.raises(ConfigError, match=cause) as refusal:
        Jobs(url)
    assert "hunter2" not in str(refusal.value)


def test_a_missing_extra_is_named():
    script = (
        "import sys; sys.modules['redis'] = None; import longrun; longrun.Jobs('redis://localhost')"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "needs longrun's 'redis' extra" in ended.stderr


def test_tls_checks_the_certificate(tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "cert.pem", free_port()
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [require_program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key]
    with RedisServer(tmp_path, *tls, "--tls-auth-clients", "no") as server:
        eventually(lambda: "Ready to accept" in server.output)
        url = f"rediss://127.0.0.1:{port}"
        with Jobs(f"{url}?ssl_ca_certs={certificate}") as jobs:
            job = jobs.run(REPORT, bytes, 5_000_000)
            assert jobs.get(job.id).result == bytes(5_000_000)
        with pytest.raises(StoreMisconfigured, match="CERTIFICATE_VERIFY_FAILED"), Jobs(url):
            pass
        server.admin("CONFIG", "SET", "tls-ca-cert-file", str(certificate))
        server.admin("CONFIG", "SET", "tls-auth-clients", "yes")
        own = f"ssl_certfile={certificate}&ssl_keyfile={key}"
        for level in ("CERT_NONE", "none"):
            with Jobs(f"{url}?ssl_cert_reqs={level}&{own}") as jobs:
                assert jobs.get(job.id).status == "completed"
        for option in ("ssl_ca_certs", "ssl_certfile"):
            with pytest.raises(StoreMisconfigured, match=f"{option}.*No such file"):
                Jobs(f"{url}?{option}={tmp_path}/missing.pem")


def test_urls_of_redis_py_and_celery_work_as_they_are(tmp_path):
    with TemporaryDirectory() as short:  # A socket's path has at most about 100 characters.
        path = f"{short}/redis.sock"
        with RedisServer(tmp_path, "--unixsocket", path, "--requirepass", "pw") as server:
            eventually(lambda: "Ready to accept" in server.output)
            tuning = "socket_timeout=5&health_check_interval=30&protocol=3&decode_responses=True"
            urls = [
                f"unix://:pw@{path}?db=2",
                f"redis+socket://:pw@{path}?virtual_host=2",
                f"socket://{path}?virtual_host=2&password=pw",
                f"redis://default:pw@127.0.0.1:{server.port}/2?client_name=shop&{tuning}",
                f"unix://:pw@{path}",
            ]
            ids = []
            for url in urls:
                with Jobs(url) as jobs:
                    ids.append(jobs.run(REPORT, dict, key="report-2027").id)
    assert [job_id == ids[0] for job_id in ids] == [True, True, True, True, False]


def test_a_full_server_refuses_new_jobs_and_still_replays(tmp_path):
    with RedisServer(tmp_path) as server, Jobs(server.url) as jobs:
        first = jobs.run(REPORT, dict, key="report-2027")
        server.admin("CONFIG", "SET", "maxmemory", 1)
        with pytest.raises(ServerBusy):
            jobs.run(REPORT, pytest.fail, key="report-2028")
        assert jobs.run(REPORT, dict, key="report-2027").id == first.id


def test_accounts_spread_over_a_cluster(cluster_url, cluster_nodes):
    accounts = [f"account-{number:02}" for number in range(30)]
    with Jobs(cluster_url) as jobs:
        for account in accounts:
            jobs.run(REPORT, dict, account=account)
        assert jobs.accounts() == accounts
    assert all(node.admin("DBSIZE") > 0 for node in cluster_nodes)


def test_a_cluster_and_a_single_server_are_told_apart(cluster_url, redis_url):
    with pytest.raises(StoreMisconfigured, match="use redis://"):
        Jobs(redis_url.replace("redis", "redis+cluster")).run(REPORT, dict)
    with pytest.raises(StoreMisconfigured, match=r"use redis\+cluster://"):
        for account in range(20):
            Jobs(cluster_url.replace("+cluster", "")).run(REPORT, dict, account=account)


def test_a_key_holds_while_its_slot_moves_to_another_node(tmp_path):
    with (
        redis_cluster(tmp_path) as nodes,
        Jobs(f"redis+cluster://127.0.0.1:{nodes[0].port}") as jobs,
    ):
        first = jobs.run(REPORT, dict, account="acme", key="report-2027")
        source, target = sorted(nodes, key=lambda node: -node.admin("DBSIZE"))[:2]
        slot, keys = source.admin("CLUSTER", "KEYSLOT", "acme"), source.admin("KEYS", "*{acme}*")
        target_id = target.admin("CLUSTER", "MYID")
        target.admin("CLUSTER", "SETSLOT", slot, "IMPORTING", source.admin("CLUSTER", "MYID"))
        source.admin("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        for key in keys:
            source.admin("MIGRATE", "127.0.0.1", target.port, key, 0, 5000)
            with pytest.raises(StoreUnavailable):
                jobs.run(REPORT, dict, account="acme", key="report-2027")
        for node in (target, source):
            node.admin("CLUSTER", "SETSLOT", slot, "NODE", target_id)
        assert jobs.run(REPORT, dict, account="acme", key="report-2027").id == first.id


def test_a_job_whose_answer_outgrows_the_server_ends_as_too_large(tmp_path):
    with RedisServer(tmp_path, "--maxmemory", "20mb") as server, Jobs(server.url) as jobs:
        job = jobs.run(REPORT, bytes, 24 << 20)
        assert jobs.get(job.id).outcome == "too_large"
        assert not server.admin("KEYS", "*chunks*")
