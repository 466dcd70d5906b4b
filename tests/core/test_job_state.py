import pytest
from longrun.core.record import Record

from longrun.core.job_state import STATUS_OF, TRANSITIONS, State


def reachable_from(state):
    return {later for step in TRANSITIONS[state] for later in {step} | reachable_from(step)}


def record(**fields):
    return Record("id", "acme", "kind", "", "", "", "", False, keep=60, remember=100, **fields)


def test_every_state_follows_from_running_and_leads_to_forgotten_without_a_cycle():
    assert reachable_from(State.RUNNING) == set(State) - {State.RUNNING}
    for state in set(State) - {State.FORGOTTEN}:
        assert State.FORGOTTEN in reachable_from(state)


def test_only_an_interruption_gives_way_to_another_outcome():
    may_change = {state for state in State if set(TRANSITIONS[state]) - {"expired", "forgotten"}}
    assert may_change == {State.RUNNING, State.INTERRUPTED}


def test_every_state_that_a_caller_can_see_has_a_status():
    assert set(STATUS_OF) == set(State) - {State.FORGOTTEN}


@pytest.mark.parametrize(
    ("now", "state"), [(0, "failed"), (1059.9, "failed"), (1060, "expired"), (1160, "forgotten")]
)
def test_time_alone_expires_and_forgets_an_ended_job(now, state):
    assert record(state=State.FAILED, ended_at=1000).state_at(now) == state


def test_elapsed_time_stops_at_the_end_and_is_never_negative():
    assert record(started_at=10).seen_at(25, 0).elapsed == 15
    assert record(started_at=10).seen_at(5, 0).elapsed == 0
    assert record(started_at=10, ended_at=12, state=State.FAILED).seen_at(25, 0).elapsed == 2


def test_a_lease_lapses_at_its_end_and_never_before_the_job_began():
    job = record(started_at=1000, lease_until=50)
    assert job.lapsed_at(now=1100, lease_now=70) == 1080
    assert job.lapsed_at(now=900, lease_now=70) == 1000
