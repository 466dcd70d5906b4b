"""Workers on a PostgreSQL that restarts, hangs, loses replies or fails over."""

import pytest

from tests.processes.calls import UNAVAILABLE
from tests.processes.outage import IMPATIENT, Outage, lose_the_reply_to_a_claim
from tests.support.postgres_server import PostgresServer
from tests.support.postgres_setups import Standby, crash
from tests.support.processes import eventually


def test_the_server_crashes_and_restarts(deploy):
    with PostgresServer() as server:
        site = deploy(server.url)
        worker, witness = site.start_many(2, **IMPATIENT)
        outage = Outage(site, worker)

        crash(server)
        outage.check_during()
        assert witness.poll(outage.earlier.job_id).outcome == UNAVAILABLE

        server.start()
        outage.check_after(witness)
        assert witness.poll(outage.earlier.job_id).body == outage.earlier.body


@pytest.mark.parametrize("server", ["hypercorn-trio", "gunicorn-gevent"])
def test_terminated_backends_fail_no_request(postgres_server, postgres_url, deploy, server):
    site = deploy(postgres_url + "?application_name=doomed")
    worker, witness = site.start_many(2, server)
    job_id = worker.begin("job")
    waiter = witness.submit("job", gate="job")
    site.wait_for("repeat", job_id)
    assert witness.get("/limited").headers["X-RateLimit-Remaining"] == "4"

    doomed = "FROM pg_stat_activity WHERE application_name = 'doomed'"
    assert postgres_server.admin(f"SELECT pg_terminate_backend(pid) {doomed}")
    site.open_gate("job")

    assert waiter.reply().status == worker.run("next").status == 200
    assert witness.get("/limited").headers["X-RateLimit-Remaining"] == "3"
    assert site.runs("job") == 1


@pytest.mark.parametrize("server", ["uvicorn", "gunicorn-gthread"])
def test_the_server_accepts_connections_and_never_answers(proxy, deploy, server):
    site = deploy(proxy.url)
    worker, witness = site.start_many(2, server, **IMPATIENT)
    outage = Outage(site, worker)

    proxy.queries_flow.clear()
    poll = witness.send("GET", f"/jobs/{outage.earlier.job_id}")
    outage.check_during()
    assert poll.reply().outcome == UNAVAILABLE

    proxy.heal()
    outage.check_after(witness)


def test_a_commit_whose_reply_is_lost_counts_once(proxy, deploy):
    site = deploy(proxy.url)
    worker = site.start()
    proxy.cut_at_reply_to += ["claim", "finish"]
    first = worker.run("job", path="/single")
    assert (first.status, first.headers["Idempotent-Replayed"]) == (200, None)
    assert (proxy.cut_at_reply_to, site.runs("job")) == ([], 1)
    assert worker.run("job", path="/single").body == first.body


def test_a_claim_that_timed_out_but_landed_is_withdrawn(proxy, postgres_url, deploy):
    lose_the_reply_to_a_claim(proxy, postgres_url, deploy)


def test_workers_follow_a_promoted_standby_and_run_no_key_twice(deploy):
    with PostgresServer("-c", "synchronous_commit=off") as primary, Standby(primary) as standby:
        hosts = f"127.0.0.1:{standby.port},127.0.0.1:{primary.port}"
        site = deploy(f"postgresql://postgres@{hosts}/postgres")
        worker, witness = site.start_many(2)
        job_id = worker.begin("running")
        calls = {f"job-{n}": worker.submit(f"job-{n}", path="/uncapped") for n in range(40)}
        site.wait_for("start", "job-5")

        crash(primary)
        standby.admin("SELECT pg_promote()")

        for name, call in calls.items():
            first = call.reply()
            again = eventually(
                lambda name=name: (it := witness.run(name, path="/uncapped")).status == 200 and it
            )
            assert first.outcome == UNAVAILABLE or first.body == again.body
            assert site.runs(name) == 1
        assert witness.begin("running") == job_id
        site.open_gate("running")
        assert (witness.poll(job_id, wait=20).status, site.runs("running")) == (200, 1)
