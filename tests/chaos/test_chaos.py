import pytest

from tests.chaos.__main__ import main
from tests.chaos.driver import run_chaos
from tests.chaos.stores import STORES, Store


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_a_short_run_breaks_no_promise(store, capsys):
    status = main(["--store", store, "--requests", "1000", "--seed", "3"])
    report = capsys.readouterr().out
    assert status == 0, report
    counts = dict(line.strip().rsplit(maxsplit=1) for line in report.splitlines())
    for name in (
        "kills",
        "pauses",
        "redeploys",
        "job_capacity_busy",
        "answers replayed at the end",
    ):
        assert counts[name] != "0"


@pytest.mark.parametrize("name", ["postgres", "sentinel", "cluster"])
def test_crashes_and_failovers_of_the_store_break_no_promise(name, tmp_path):
    with STORES[name](tmp_path) as store:
        # Most of the run is spent waiting for the store, which proves no more under full load.
        audit = run_chaos(tmp_path, store, requests=1, seed=3, worker_faults=[], rest=0.08)
    assert audit.violations == []
    assert audit.counts["  store_unavailable"] and audit.counts["answers replayed at the end"]


def test_workers_that_share_no_store_break_every_promise(tmp_path):
    audit = run_chaos(
        tmp_path, Store("memory://", {}), requests=1000, seed=1, worker_faults=["kills"]
    )
    broken = {violation.partition(":")[0] for violation in audit.violations}
    assert broken >= {"started twice", "cap exceeded", "answer changed"}
