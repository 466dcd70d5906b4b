"""Each check on a small history that must pass, and one that must not."""

import pytest

from tests.chaos.audit import Audit
from tests.chaos.load import Exchange

# The cap is 3 and a lease 1 s. Job N has the key kN, and runs on the worker wN.
THREE_RUNNING = "".join(f"claim j{n} 0; start j{n} k{n} acme w{n} 0.1;" for n in (1, 2, 3))
FOURTH_AT_1_5 = "claim j4 1.4; start j4 k4 acme w4 1.5"
RENEWED = "renew 0.8 0.9 j1 j2 j3;"
ONE_RUN = "claim j1 0; start j1 k1 acme w1 0.1; end j1 0.2"


def broken(ledger, *outcomes, **store):
    """What is violated, if one client gets `outcomes` for k1 and the last is its replay."""
    exchanges = [
        Exchange("k1", "answer", "j1", outcome, at, at + 0.5)
        if isinstance(outcome, bytes)
        else Exchange("k1", outcome, "j1", None, at, at + 0.5)
        for at, outcome in enumerate(outcomes)
    ]
    audit = Audit(
        [line.split() for line in ledger.split(";")], exchanges[:-1], exchanges[-1:], **store
    )
    return {violation.partition(":")[0] for violation in audit.violations}


def test_a_second_start_of_a_key_is_caught():
    again = "; claim j2 5; start j2 k1 acme w2 5.1"
    assert broken(ONE_RUN + again, b"k1 a") == {"started twice"}


@pytest.mark.parametrize(
    ("between", "exceeded"),
    [
        (RENEWED, True),
        (RENEWED + "end j1 1.6;", True),
        (RENEWED + "gone w1 1.6;", True),
        (RENEWED + "end j1 1.2;", False),
        (RENEWED + "gone w1 1.2;", False),
        pytest.param("renew 0.8 0.9 j2 j3;", False, id="lapsed"),
        pytest.param("renew 0.8 0.9 j2 j3; renew 0.8 1.2 j1;", False, id="renewed too late"),
    ],
)
def test_a_job_counts_toward_the_cap_while_its_lease_surely_stands(between, exceeded):
    assert ("cap exceeded" in broken(THREE_RUNNING + between + FOURTH_AT_1_5)) == exceeded


@pytest.mark.parametrize(
    ("outcomes", "violations"),
    [
        (["running", b"k1 a", "store_unavailable", b"k1 a"], set()),
        (["job_interrupted", b"k1 a"], set()),
        (["running", "job_interrupted"], set()),
        ([b"k1 a", b"k1 b"], {"answer changed"}),
        ([b"k1 a", "running", b"k1 a"], {"answer changed"}),
        ([b"k1 a", "job_interrupted"], {"answer changed", "no final outcome"}),
        (["running", "running"], {"no final outcome"}),
        ([b"k2 a"], {"wrong answer"}),
        (["job_failed", b"k1 a"], {"unexpected reply"}),
    ],
)
def test_an_answer_once_received_must_come_back(outcomes, violations):
    assert broken(ONE_RUN, *outcomes) == violations


@pytest.mark.parametrize(
    ("stored_at", "holds_answers", "violations"),
    [(1.5, False, set()), (0.9, False, {"answer changed"}), (1.5, True, {"answer changed"})],
)
def test_an_answer_of_an_outage_may_read_as_unfinished_until_it_is_stored(
    stored_at, holds_answers, violations
):
    ledger, outcomes = f"{ONE_RUN}; late j1 {stored_at}", (b"k1 a", "running", b"k1 a")
    assert broken(ledger, *outcomes, holds_answers=holds_answers) == violations
