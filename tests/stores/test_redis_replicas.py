"""Steps on a primary that has a replica, and URLs for Sentinel."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from longrun import ConfigError, Jobs, Kind, Limit, Limiter, StoreMisconfigured, StoreUnavailable
from longrun.stores import Blob, Rate, State, Verdict, open_store
from longrun.testing.conformance.driver import Driver, new_claim
from tests.support.processes import eventually, free_port, require_program
from tests.support.redis_failover import QUICK_SYNC, Sentinel, end_lag, is_copied, make_lag
from tests.support.redis_servers import RedisServer

REPORT = Kind("report")


@pytest.fixture
def pair(tmp_path):
    with RedisServer(tmp_path, *QUICK_SYNC) as primary, RedisServer(tmp_path) as replica:
        replica.admin("REPLICAOF", "127.0.0.1", primary.port)
        eventually(lambda: is_copied(primary, replica))
        yield primary, replica


def waits(server):
    return server.admin("INFO", "commandstats").get("cmdstat_wait", {"calls": 0})["calls"]


def test_whatever_must_last_waits_for_a_replica_until_it_has_it_or_is_lost(pair):
    primary, replica = pair
    with Driver(open_store(primary.url)) as it, ThreadPoolExecutor(30) as pool:
        ending, stepping = it.start(new_claim("ending")), it.start(new_claim("stepping"))
        for recover in (end_lag, lambda _: replica.kill()):
            make_lag(replica)
            steps = [pool.submit(it.finish, ending)]
            eventually(lambda: primary.admin("KEYS", "*:answer:*"))
            steps += [
                pool.submit(it.append, stepping, Blob.STEPS, 0, [b"step"]),
                pool.submit(it.request_stop, stepping),
                pool.submit(it.read, ending),
                pool.submit(it.found, new_claim("ending")),
                *(pool.submit(it.start, new_claim(twin="", owner="")) for _ in range(20)),
            ]
            before = waits(primary)
            eventually(lambda before=before: waits(primary) >= before + 3)
            assert it.renew(stepping) is not Verdict.LOST and it.take(Rate(9, 60, 9))
            assert it.state(stepping) is State.RUNNING
            assert not any(step.done() for step in steps)
            recover(replica)
            assert [step.exception() for step in steps] == [None] * len(steps)
            assert waits(primary) - before < len(steps)


def test_a_claim_that_a_replica_does_not_confirm_is_withdrawn(pair):
    primary, replica = pair
    with Jobs(primary.url) as jobs:
        make_lag(replica)
        with pytest.raises(StoreUnavailable, match=r"replica .* did not confirm"):
            jobs.run(REPORT, pytest.fail, key="report-2027")
        assert not primary.admin("KEYS", "*:key:*")
        end_lag(replica)
        assert jobs.run(REPORT, dict, key="report-2027").result == {}


def test_a_user_who_may_not_wait_is_refused_before_any_write(pair):
    primary, _ = pair
    primary.admin("ACL", "SETUSER", "app", "on", ">pw", "~*", "&*", "+@all", "-wait")
    with pytest.raises(StoreMisconfigured, match="WAIT"):
        Jobs(primary.url.replace("//", "//app:pw@")).run(REPORT, pytest.fail)
    assert primary.admin("DBSIZE") == 0


def test_a_server_gets_no_wait_until_it_has_a_replica(tmp_path):
    with (
        RedisServer(tmp_path, *QUICK_SYNC) as primary,
        RedisServer(tmp_path) as replica,
        Jobs(primary.url) as jobs,
    ):
        jobs.run(REPORT, dict, key="alone")
        assert waits(primary) == 0
        replica.admin("REPLICAOF", "127.0.0.1", primary.port)
        eventually(lambda: is_copied(primary, replica))
        time.sleep(0.1)
        primary.admin("SET", "by-another-client", "")
        primary.admin("CONFIG", "SET", "maxmemory", 1)  # Even a full one can confirm a replay.
        jobs.run(REPORT, dict, key="alone")
        assert waits(primary) > 0


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """The port of a sentinel, which has one password while its primary has another."""
    folder = tmp_path_factory.mktemp("sentinel")
    with RedisServer(folder, "--requirepass", "p@ss;1") as primary:
        lines = [f"sentinel monitor Shop 127.0.0.1 {primary.port} 1", "requirepass hunter2"]
        with Sentinel(folder, *lines, "sentinel auth-pass Shop p@ss;1") as sentinel:
            yield sentinel.port


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://:{pw}@{dead},{live}/Shop/2?{login}",
        "redis+sentinel://default:{pw}@{live}/2?{login}&sentinel_username=default",
        "sentinel://:{pw}@{dead}/2;sentinel://:{pw}@{live}/2?{login}",
        "sentinel://:{pw}@{live}/2?master_name=Shop&{login};sentinel://{dead};",
        "redis://:{pw}@Shop/2?is_master=1&sentinels={dead},{live}&{login}",
    ],
)
def test_every_spelling_of_a_sentinel_url_leads_to_the_same_database(guarded, url):
    parts = {"pw": "p%40ss;1", "login": "sentinel_password=hunter2"}
    parts |= {"live": f"127.0.0.1:{guarded}", "dead": f"127.0.0.1:{free_port()}"}
    usual = "redis+sentinel://:{pw}@{live}/Shop/{db}?{login}"
    ids = []
    for each in (url.format(**parts), usual.format(**parts, db=2), usual.format(**parts, db=0)):
        with Jobs(each) as jobs, Limiter(each) as limiter:
            ids.append(jobs.run(REPORT, dict, key=url).id)
            assert limiter.hit(Limit("5/minute"), url)
    assert ids[0] == ids[1] != ids[2]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis+sentinel://:hunter2@{live}/Shop", "sentinel_password"),
        ("redis+sentinel://{live}/Shop?sentinel_password=hunter22", "sentinel_password"),
        ("redis+sentinel://:hunter2@{live}/Shop?sentinel_password=hunter2", "password or user"),
        ("redis+sentinel://{live}/shop?sentinel_password=hunter2", r"no service 'shop'.*'Shop'"),
        ("redis+sentinel://:hunter2/x@{live}/Shop", "percent-encoded"),
        ("redis+sentinel://:hunter2?x@{live}/Shop", "percent-encoded"),
        ("redis+sentinel://:hunter2@{live},/Shop", "malformed"),
        ("redis+sentinel://:hunter2@{live}/Shop/first", "malformed"),
        ("redis+sentinel://:hunter2@/Shop", "malformed"),
        ("redis://:hunter2@{live}/0?is_master=1", "is_master, which is for Sentinel"),
        ("redis://:hunter2@{live}", "is a sentinel"),
    ],
)
def test_a_wrong_sentinel_url_names_its_fault_but_not_its_password(guarded, url, cause):
    with pytest.raises(ConfigError, match=cause) as refusal:
        Jobs(url.format(live=f"127.0.0.1:{guarded}")).run(REPORT, dict)
    assert "hunter2" not in str(refusal.value)


def test_tls_covers_the_sentinels_too_unless_they_are_exempt(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [require_program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = [f"tls-cert-file {certificate}", f"tls-key-file {key}", "tls-auth-clients no"]
    data, watch = free_port(), free_port()
    options = " ".join(f"--{line}" for line in [*tls, f"tls-port {data}"]).split()
    lines = [*tls, f"tls-port {watch}", f"tls-ca-cert-file {certificate}", "tls-replication yes"]
    with (
        RedisServer(tmp_path, *options),
        Sentinel(tmp_path, *lines, f"sentinel monitor shop 127.0.0.1 {data} 1") as sentinel,
    ):
        for rest in (f"{watch}/shop?", f"{sentinel.port}/shop?sentinel_ssl=false&"):
            with Jobs(f"rediss+sentinel://127.0.0.1:{rest}ssl_ca_certs={certificate}") as jobs:
                assert jobs.run(REPORT, dict).result == {}
        with pytest.raises(StoreMisconfigured, match="CERTIFICATE_VERIFY_FAILED"):
            Jobs(f"rediss+sentinel://127.0.0.1:{watch}/shop").run(REPORT, dict)
