import pytest

from longrun.core.job_state import STATUS_OF, TRANSITIONS, State
from longrun.core.stored_job import StoredJob
from longrun.testing.conformance.driver import new_claim


def reachable_from(state):
    found, unvisited = set(), [state]
    while unvisited:
        new = set(TRANSITIONS[unvisited.pop()]) - found
        found |= new
        unvisited += new
    return found


def stored(started_at=0, alive_until=0, **fields):
    return StoredJob(new_claim(keep=60, remember=100), 0, started_at, alive_until, **fields)


def test_every_state_follows_from_running_and_leads_to_forgotten():
    assert reachable_from(State.RUNNING) == set(State)
    again = {state for state in State if state in reachable_from(state)}
    assert again == {State.RUNNING, State.INTERRUPTED}  # When a repeat resumes a job.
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
    assert stored(state=State.FAILED, ended_at=1000).pass_time(now, 0) == state


def test_elapsed_time_stops_at_the_end_and_is_never_negative():
    assert stored(started_at=10).snapshot(25, 0).elapsed == 15
    assert stored(started_at=10).snapshot(5, 0).elapsed == 0
    assert stored(started_at=10, ended_at=12, state=State.FAILED).snapshot(25, 0).elapsed == 2


def test_a_lease_lapses_at_its_end_and_never_before_the_job_began():
    job = stored(started_at=1000, alive_until=50)
    assert (job.pass_time(now=1100, lease_now=70), job.ended_at) == ("interrupted", 1080)
    assert (job.pass_time(now=900, lease_now=70), job.ended_at) == ("interrupted", 1000)
