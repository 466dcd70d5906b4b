"""A replica lags, its primary is killed, and Sentinel or the cluster promotes it."""

import pytest

from tests.processes.calls import UNAVAILABLE
from tests.support.processes import eventually
from tests.support.redis_failover import ReplicatedCluster, SentinelGroup, end_lag, make_lag


def once_served(ask):
    return eventually(lambda: (reply := ask()).status != 503 and reply, 60, every=0.1)


@pytest.mark.parametrize("make_group", [SentinelGroup, ReplicatedCluster])
def test_no_key_runs_twice_and_no_answer_changes(make_group, tmp_path, deploy):
    with make_group(tmp_path) as group:
        site = deploy(group.url)
        worker, witness = site.start_many(2, deadline=4, wait=3, poll_wait=3)
        before, job_id = worker.run("before"), worker.begin("ending")
        pairs = map(group.roles, range(len(group.pairs)))
        [(primary, replica)] = [it for it in pairs if it[0].admin("KEYS", "*{acme}*")]

        make_lag(replica)
        site.open_gate("ending")
        site.wait_for("end", "ending")
        eventually(lambda: primary.admin("KEYS", f"*:answer:{job_id}"))
        claims = [worker.submit(f"during-{number}") for number in range(5)]
        readers = [it.submit("ending", gate="ending", wait=2) for it in (worker, witness)]
        readers += [it.send("GET", f"/jobs/{job_id}", wait=2) for it in (worker, witness)]
        assert {call.reply().outcome for call in claims} == {UNAVAILABLE}
        assert {call.reply().outcome for call in readers} <= {202, UNAVAILABLE}
        assert site.ledger.count("start") == 2

        primary.kill()
        end_lag(replica, lose_the_rest=True)
        assert not replica.admin("KEYS", f"*:answer:{job_id}")

        assert once_served(lambda: witness.run("before")).body == before.body
        eventually(lambda: witness.poll(job_id).status == 200)
        assert worker.run("ending", gate="ending").body == witness.poll(job_id).body
        for name in (f"during-{number}" for number in range(5)):
            first = once_served(lambda name=name: worker.run(name))
            assert (first.status, witness.run(name).body, site.runs(name)) == (200, first.body, 1)
        assert (site.runs("before"), site.runs("ending")) == (1, 1)
