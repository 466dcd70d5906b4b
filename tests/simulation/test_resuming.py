"""Jobs with steps among workers that come and go. Each check passes, and fails with a rule bent."""

import pytest
from msgspec.structs import replace

from longrun import ConfigError
from longrun.engine.resuming.endings import Endings
from longrun.engine.resuming.history import History, Mark
from longrun.engine.resuming.journal import Journal
from longrun.engine.resuming.scout import Scout
from longrun.simulation import Crash, Deploy, Outage, Pause, simulate
from longrun.stores.memory.jobs import MemoryJobs
from tests.simulation.support import policy, scenario

CRASHES = Crash(20, 5, every=40)


def resumable(**kind):
    return policy(kind={"resumable": True, **kind})


def stepping(faults, unrepeatable=0):
    shape = {"seconds": (20, 60), "steps": 6, "unrepeatable": unrepeatable}
    return scenario(duration=120, faults=faults, habits={"come_back": 5}, **shape)


def test_deploys_interrupt_only_kinds_that_are_not_resumable():
    deploys = stepping(Deploy(20, 5, every=80), unrepeatable=3)
    assert simulate(deploys, policy()).count("job_interrupted")
    report = simulate(deploys, resumable())
    assert report.jobs_resumed > 3 and not report.count("job_interrupted")


def test_crashes_interrupt_only_steps_that_are_not_repeatable():
    assert simulate(stepping(CRASHES, unrepeatable=3), resumable()).count("job_interrupted")
    report = simulate(stepping(CRASHES), resumable())
    assert report.jobs_resumed > 3 and not report.count("job_interrupted")


def test_the_policys_own_on_end_is_never_called():
    called = []
    report = simulate(stepping(CRASHES), resumable(on_end=called.append))
    assert report.checks["on-end"] >= report.jobs_started > 0 == len(called)


def test_more_unrepeatable_steps_than_steps():
    with pytest.raises(ConfigError, match="unrepeatable=7 is more than steps=6"):
        stepping((), unrepeatable=7)


def test_a_cut_off_step_that_is_taken_for_one_never_begun(broken):
    def overlook(original, history):
        history.steps = {name: it for name, it in history.steps.items() if it.mark != Mark.BEGUN}
        return []

    error = broken(stepping(CRASHES, unrepeatable=6), resumable(), History, "_cut_off", overlook)
    assert error.startswith("'one-start-per-step'")


def test_an_attempt_that_recalls_nothing(broken):
    error = broken(stepping(CRASHES), resumable(), Journal, "recall", lambda *_: None)
    assert error.startswith("'stored-steps'") and "ran again" in error


def test_a_result_that_is_not_the_steps_own(broken):
    def blank(original, journal, name):
        return (record := original(journal, name)) and replace(record, value=b"")

    assert "not its own" in broken(stepping(CRASHES), resumable(), Journal, "recall", blank)


def test_a_store_that_takes_any_attempts_answer(broken):
    async def unfenced(original, session, runtime, claim, attempt, outcome):
        job = await session.read(runtime, claim.account, claim.id)
        return await original(session, runtime, claim, job.attempt, outcome)

    cut_off = scenario(duration=120, faults=Outage(20, 50, worker=0), seconds=(25, 40))
    assert broken(cut_off, resumable(), MemoryJobs, "finish", unfenced).startswith("'one-answer'")


def test_workers_that_never_look_for_jobs(broken):
    error = broken(stepping(CRASHES), resumable(), Scout, "look", lambda *_: False)
    assert error.startswith("'every-job-ends'")


@pytest.mark.parametrize("is_resumable", [False, True])
def test_an_on_end_that_dies_with_its_worker(broken, is_resumable):
    async def nothing(*_):
        pass

    rules = policy(kind={"resumable": is_resumable, "on_end": print})
    for_good = scenario(duration=120, faults=Crash(60, 700), workers=1, seconds=(20, 60))
    assert broken(for_good, rules, Endings, "take", nothing).startswith("'on-end'")


def test_a_worker_that_wakes_after_its_job_was_resumed_and_forgotten_goes_no_further():
    long_pause = stepping(Pause(60, 300, worker=0), unrepeatable=1)
    assert simulate(long_pause, resumable(keep=5, remember=0)).jobs_resumed
