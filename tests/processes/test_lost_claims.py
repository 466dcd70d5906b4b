"""Redis forgets a job that is still running."""

from tests.support.processes import eventually


def test_a_worker_restores_the_claim_of_its_running_job(deploy, redis_url, redis_server):
    site = deploy(redis_url)
    worker, other = site.start_many(2)
    job_id = worker.begin("job")
    redis_server.admin("FLUSHALL")

    assert worker.begin("job") == job_id
    eventually(lambda: other.poll(job_id).status == 202)
    assert other.begin("job") == job_id
    eventually(lambda: "lost" in worker.output)

    site.open_gate("job")
    answer = other.poll(job_id, wait=15)
    assert (answer.status, other.run_held("job").body) == (200, answer.body)
    assert site.runs("job") == 1
