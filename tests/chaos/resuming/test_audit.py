"""Each check can fail: a good story passes, and then one fact in it is changed."""

import pytest

from tests.chaos.load import Exchange
from tests.chaos.resuming.audit import Audit
from tests.chaos.resuming.rules import STEPS

GOOD = [
    "attempt job 1 key old",
    "attempt job 2 key new",
    *(f"step job {1 if place < 3 else 2} {name} {name}" for place, name in enumerate(STEPS)),
    "on_end job COMPLETED",
]
ANSWER = " ".join(["2", *STEPS])


def broken(lines=GOOD, replies=(ANSWER,)):
    exchanges = [
        Exchange("key", *(("answer", "job", it.encode()) if " " in it else (it, "job", None)), 0, 0)
        for it in replies
    ]
    violations = Audit([it.split() for it in lines], exchanges).violations
    return {it.partition(":")[0] for it in violations}


def test_a_kill_explains_a_repeatable_step_that_ran_again():
    assert broken() == broken([*GOOD, "harmed old", "step job 2 page-0 other"]) == set()


@pytest.mark.parametrize(
    ("line", "violation"),
    [
        ("step job 2 charge other", "started twice"),
        ("step job 2 look other", "a stored step ran again"),
        ("step job 2 page-0 other", "a hand-over lost a step"),
        ("attempt job 2 key third", "an attempt ran twice"),
        ("attempt job 3 key third", "an earlier attempt's answer stands"),
        ("attempt twin 1 key third", "two jobs"),
        ("on_end job INTERRUPTED", "interrupted with no kill or pause"),
    ],
)
def test_one_line_too_many(line, violation):
    assert violation in broken([*GOOD, line])


@pytest.mark.parametrize(
    ("replies", "violation"),
    [
        ([ANSWER.replace("2", "3", 1), ANSWER], "answer changed"),
        ([ANSWER.replace("charge", "other")], "a result that the step never gave"),
        ([ANSWER, "job_interrupted"], "answer lost"),
        (["running"], "never ended"),
    ],
)
def test_a_wrong_reply(replies, violation):
    assert violation in broken(replies=replies)


def test_an_end_that_nobody_heard_of():
    assert broken(GOOD[:-1]) == {"on_end was not called"}
