"""What a handler goes on to do once its attempt has ended."""

import contextvars
from contextlib import suppress

import pytest

from longrun import JobCancelled, Jobs, Kind, current_job, step
from longrun.testing import crash_at
from tests.resuming.conftest import engine_of, lapse, once
from tests.support.processes import eventually

EXPORT = Kind("export", resumable=True)


@once
@pytest.mark.parametrize("is_turned_away", [False, True])
def test_a_stored_step_does_not_run_again_on_a_thread_that_outlives_the_answer(
    make, work, is_turned_away
):
    contexts = []

    def export():
        contexts.append(contextvars.copy_context())
        if current_job().attempt == 1:
            step("charge", work, "charge", "receipt")
            step("last", int)
        elif is_turned_away:
            raise TimeoutError

    jobs = make(Jobs, resume={EXPORT: export})
    with crash_at(jobs, "last"):
        job = jobs.run(EXPORT, export)
    eventually(lambda: not engine_of(jobs).count_held())
    if is_turned_away:  # A repeat may resume it, and would know nothing of a step taken now.
        assert job.outcome == "interrupted"
        with pytest.raises(JobCancelled):
            contexts[1].run(step, "last", work, "last")
    else:
        assert contexts[1].run(step, "charge", work, "charge") == "receipt"
        assert contexts[1].run(step, "new", int, "7") == 7
    assert work.ran == {"charge": 1}


@once
def test_an_attempt_whose_answer_was_refused_takes_no_step(make, work, gate, sqlite_url):
    contexts = []

    def export():
        contexts.append(contextvars.copy_context())
        if current_job().attempt == 1:
            gate.wait(60)

    paused, other = (make(Jobs, sqlite_url, resume={EXPORT: export}) for _ in range(2))
    job = paused.run(EXPORT, export, wait=0)
    eventually(lambda: contexts)
    lapse(paused)
    assert other.get(job.id, wait=10).status == "completed"
    gate.set()
    eventually(lambda: not engine_of(paused).count_held())
    for context in contexts:
        with suppress(JobCancelled):
            context.run(step, "mail", work, "mail")
    assert work.ran == {"mail": 1}
