from tests.chaos.resuming.driver import run_chaos


def test_kills_pauses_and_a_deploy_break_no_promise(tmp_path, postgres_url):
    audit = run_chaos(tmp_path, postgres_url, jobs=100, seed=3)
    assert audit.violations == []
    assert audit.counts["jobs resumed"]


def test_a_deploy_interrupts_no_job_and_repeats_no_step(tmp_path, sqlite_url):
    audit = run_chaos(tmp_path, sqlite_url, jobs=100, seed=3, faults=["deploys"])
    assert audit.violations == []
    assert audit.counts["jobs resumed"] and audit.counts["  answer"] == audit.counts["jobs"]
