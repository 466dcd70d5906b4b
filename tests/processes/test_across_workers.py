"""Four healthy workers behave as one service."""

from collections import Counter
from itertools import cycle, islice

import pytest

from tests.processes.calls import ACCOUNT_FULL, POOL_FULL
from tests.processes.deployment import Deployment
from tests.support.postgres_setups import new_database
from tests.support.processes import eventually
from tests.support.redis_servers import RedisServer


@pytest.fixture(scope="module", params=["sqlite", "redis", "postgres"])
def fleet(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    store = f"sqlite:///{folder}/longrun.db"
    if request.param == "redis":
        redis = RedisServer(folder).start()
        request.addfinalizer(redis.__exit__)
        store = redis.url
    elif request.param == "postgres":
        store = new_database(request.getfixturevalue("postgres_server"))
    with Deployment(folder, store) as deployment:
        # The last is WSGI, so that both adapters read what the other stored.
        deployment.start_many(3)
        deployment.start("gunicorn-gthread")
        yield deployment


def in_turn(fleet, count):
    return islice(cycle(fleet.workers), count)


def test_polls_straight_after_the_202_find_the_job(fleet):
    job_id = fleet.workers[0].begin("polled")
    polls = [worker.send("GET", f"/jobs/{job_id}") for worker in in_turn(fleet, 50)]
    assert [poll.reply().status for poll in polls] == [202] * 50

    fleet.open_gate("polled")
    answers = {worker.poll(job_id, wait=20)[::2] for worker in fleet.workers}
    assert [status for status, _ in answers] == [200]


def test_identical_keyed_requests_run_once(fleet):
    calls = [worker.submit("raced", gate="raced") for worker in in_turn(fleet, 50)]
    fleet.wait_for("start", "raced")
    fleet.open_gate("raced")
    replies = [call.reply() for call in calls]

    assert fleet.runs("raced") == 1
    assert {(it.status, it.job_id, it.body) for it in replies} == {
        (200, replies[0].job_id, replies[0].body)
    }
    assert Counter(it.headers["Idempotent-Replayed"] for it in replies) == {"true": 49, None: 1}


def test_a_key_is_bound_to_its_request_and_account(fleet):
    first, second, *_ = fleet.workers
    mine = first.run("bound")
    assert second.run("bound", size=1).outcome == (409, "idempotency_key_reused")
    assert second.run("bound", token="bob").body == mine.body
    assert second.poll(mine.job_id, token="eve").outcome == (404, "job_not_found")
    assert second.run("bound", token="eve").body != mine.body


def test_a_keyless_request_joins_its_twin(fleet):
    job_ids = {worker.begin("twin", keyed=False) for worker in fleet.workers}
    fleet.open_gate("twin")
    assert len(job_ids) == 1
    assert fleet.workers[1].poll(job_ids.pop(), wait=20).status == 200
    assert fleet.runs("twin") == 1


@pytest.mark.parametrize(
    ("path", "slots", "refusal"), [("/triple", 3, ACCOUNT_FULL), ("/pooled", 2, POOL_FULL)]
)
def test_capacity_is_exact_and_refused_keys_stay_free(fleet, path, slots, refusal):
    gate = path.strip("/")
    calls = {
        f"{gate}-{number}": worker.submit(f"{gate}-{number}", path=path, gate=gate, wait=0)
        for number, worker in enumerate(in_turn(fleet, 50))
    }
    outcomes = {name: call.reply().outcome for name, call in calls.items()}
    assert Counter(outcomes.values()) == {202: slots, refusal: 50 - slots}
    assert all(fleet.runs(name) == 0 for name in calls if outcomes[name] == refusal)

    fleet.open_gate(gate)
    for name in sorted(calls, key=lambda name: outcomes[name] == refusal):
        assert fleet.workers[0].run(name, path=path, gate=gate).status == 200
        assert fleet.runs(name) == 1


def test_ordinary_requests_share_a_pool_with_jobs(fleet):
    first, second, third, fourth = fleet.workers
    job_id = first.begin("sharer", path="/pooled")
    plain = fourth.submit("plain", path="/plain", gate="sharer", token="eve")
    fleet.wait_for("start", "plain")
    assert second.run("third", path="/plain").outcome == POOL_FULL

    fleet.open_gate("sharer")
    assert plain.reply().status == third.poll(job_id, wait=20).status == 200
    assert second.run("third", path="/plain").status == 200


def test_a_rate_limit_is_exact(fleet):
    calls = [worker.send("GET", "/limited") for worker in in_turn(fleet, 20)]
    replies = [call.reply() for call in calls]
    left = sorted(it.headers["X-RateLimit-Remaining"] for it in replies if it.status == 200)
    assert left == ["0", "1", "2", "3", "4"]
    assert Counter(it.status for it in replies) == {200: 5, 429: 15}


@pytest.mark.parametrize("owner", [0, 3], ids=["async", "sync"])
def test_progress_list_and_cancel_work_from_another_worker(fleet, owner):
    name, other = f"cancelled-{owner}", fleet.workers[1]
    job_id = fleet.workers[owner].begin(name, token="bob")
    eventually(lambda: other.poll(job_id).json["phase"] == "held")
    assert other.poll(job_id).json["progress"] == {"done": 1, "total": 2, "label": name}
    newest = other.get("/jobs", token="bob").json["jobs"][0]
    assert (newest["jobId"], newest["status"]) == (job_id, "running")

    # Sooner than the owner's next renewal, which is 7.5 s off.
    cancelled = other.send("DELETE", f"/jobs/{job_id}", wait=5).reply()
    assert cancelled.outcome == (410, "job_cancelled")
    assert fleet.workers[2].poll(job_id).headers["X-Job-Status"] == "cancelled"
    assert fleet.ledger.count("end", name) == 0


def test_a_large_answer_is_the_same_from_every_worker(fleet):
    first = fleet.workers[0].run("large", size=2 << 20)
    assert len(first.body) > 4 << 20
    assert all(worker.poll(first.job_id).body == first.body for worker in fleet.workers)
