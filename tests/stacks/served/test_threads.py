"""Jobs and ordinary requests never wait for each other's threads."""

from tests.stacks.served.pairs import only
from tests.stacks.served.sockets import answer_on, begin
from tests.support.processes import eventually

MORE_THAN_A_POOL = 45  # anyio and trio have 40 threads, and asyncio's executor 32 at most.


def send_many(site, count, target, *headers):
    return [begin(site, target(it), "Content-Length: 0", *headers) for it in range(count)]


def finish(task, connections):
    task.release()
    assert {answer_on(it).status for it in connections} == {200}


@only("asgi")
def test_sync_jobs_all_run_at_once_and_leave_the_apps_threads_free(site, task):
    jobs = send_many(site, MORE_THAN_A_POOL, lambda it: f"/work/block?task={task.path}&n={it}")
    eventually(lambda: task.notes.count("started") == MORE_THAN_A_POOL)
    assert site.post("/plain/text").status == 200
    finish(task, jobs)


@only("fastapi", "starlette", "litestar")
def test_jobs_202s_and_polls_arrive_while_the_apps_pool_is_full(site, new_task, key):
    crowd, job = new_task(), new_task()
    ordinary = send_many(site, MORE_THAN_A_POOL, lambda _: f"/plain/block?task={crowd.path}")
    eventually(lambda: len(crowd.notes) >= 5)
    assert site.get("/jobs").status == 200
    assert len(crowd.notes) < MORE_THAN_A_POOL, "the pool was never full"

    target, keyed = f"/work/block?task={job.path}", f"Idempotency-Key: {key}"
    waiters = send_many(site, 200, lambda _: target, keyed, "Prefer: wait=1")
    [(status, job_id)] = {(it.status, it.job_id) for it in map(answer_on, waiters)}
    assert status == 202
    assert site.poll(job_id).job_status == "running"
    job.release()
    assert site.outcome(job_id).body == b"done"
    finish(crowd, ordinary)
