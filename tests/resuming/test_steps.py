"""What a step does, and what a later attempt finds."""

import anyio
import pytest

from longrun import (
    ConfigError,
    Jobs,
    Kind,
    ServerBusy,
    StepFailed,
    astep,
    current_job,
    progress,
    step,
)
from longrun.engine.resuming import journal
from longrun.testing import crash, crash_at
from tests.resuming.conftest import on_each_store, once, service_of
from tests.support.processes import eventually

EXPORT = Kind("export", resumable=True)


def run(make, function, *args, crashing_at=None, during=False, **settings):
    jobs = make(Jobs, resume={EXPORT: function}, **settings)
    if crashing_at is None:
        return jobs.run(EXPORT, function, *args)
    with crash_at(service_of(jobs), crashing_at, during=during):
        return jobs.run(EXPORT, function, *args)


def test_a_later_attempt_gets_stored_results_and_runs_the_rest(make, work):
    seen = []

    def export(pages):
        seen.append(pages)
        seen.append(step("charge", work, "charge", {1: (2, 3)}))
        seen.append(step("file", work, "file", result=bytearray(b"\xff"), repeatable=True))
        for page in pages:
            step(f"page {page}", work, page, repeatable=True)
        return current_job().attempt

    assert run(make, export, (0, 1, 2), crashing_at="page 1", during=True).result == 2
    assert work.ran == {"charge": 1, "file": 1, 0: 1, 1: 2, 2: 1}
    assert seen == [[0, 1, 2], {"1": [2, 3]}, b"\xff"] * 2


@on_each_store
def test_large_arguments_and_results_come_back_whole(make, work):
    def export(text):
        stored = step("large", work, "large", text.encode() * 2, repeatable=True)
        return [step("last", len, stored), len(text)]

    assert run(make, export, "x" * 2_500_000, crashing_at="last").result == [5_000_000, 2_500_000]
    assert work.ran == {"large": 1}


@pytest.mark.parametrize("runtime", ["asyncio", "trio"])
def test_steps_run_side_by_side_on_the_loop_and_on_threads(make, work):
    async def fetch(name):
        await anyio.sleep(0.001)
        return work(name, name)

    async def export():
        results = {}

        async def one(number):
            function = (fetch, lambda name: work(name, name), lambda name: fetch(name))[number % 3]
            results[number] = await astep(f"part {number}", function, number)

        async with anyio.create_task_group() as group:
            for number in range(30):
                group.start_soon(one, number)
        return await astep("sum", sum, results.values())

    assert run(make, export, crashing_at="sum").result == sum(range(30))
    assert work.ran == dict.fromkeys(range(30), 1)


@once
def test_new_code_finds_steps_by_name(make, work):
    def export():
        names = "ab!" if current_job().attempt == 1 else "cba"
        return [step(name, work, name, current_job().attempt) for name in names]

    assert run(make, export, crashing_at="!").result == [2, 1, 1]


@on_each_store
def test_a_step_that_was_cut_off_ends_the_job_and_is_named(make, work):
    def export():
        step("charge the card", work, "charge")

    jobs = make(Jobs, resume={EXPORT: export})
    with crash_at(jobs, "charge the card", during=True):
        job = jobs.run(EXPORT, export, key="k")
    for ended in (job, jobs.run(EXPORT, export, key="k")):
        assert ended.outcome == "interrupted" and "'charge the card'" in ended.error
    assert work.ran == {"charge": 1}


@once
@pytest.mark.parametrize(("repeatable", "second"), [(False, StepFailed), (True, KeyError)])
def test_a_step_that_raised_runs_again_only_if_it_is_repeatable(make, work, repeatable, second):
    errors = []

    def export():
        try:
            step("charge", lambda: {}[work("charge", "declined")], repeatable=repeatable)
        except Exception as error:
            errors.append(error)
        step("last", work, "last")

    assert run(make, export, crashing_at="last").status == "completed"
    assert [type(it) for it in errors] == [KeyError, second] and "declined" in str(errors[1])
    assert work.ran["charge"] == 1 + repeatable


@once
@pytest.mark.parametrize("result", [{1}, float("nan"), b"x" * 2000], ids=["set", "nan", "large"])
def test_a_result_that_cannot_be_stored_is_an_error_and_is_not_made_again(make, work, result):
    errors = []

    def export():
        with pytest.raises(StepFailed, match=r"'odd' ran, but .*(JSON|max_result_bytes)") as raised:
            step("odd", work, "odd", result, repeatable=True)
        errors.append(raised.value)
        step("last", work, "last")

    run(make, export, crashing_at="last", max_result_bytes=1000)
    assert (len(errors), work.ran["odd"]) == (2, 1)


@once
@pytest.mark.parametrize("settings", [{"max_result_bytes": 900}, {}], ids=["bytes", "count"])
def test_past_its_bounds_a_job_runs_no_more_steps(make, work, monkeypatch, settings):
    monkeypatch.setattr(journal, "MOST_STEPS", 5)

    def export():
        for number in range(9):
            step(f"page {number}", work, number, b"x" * 300, repeatable=True)

    assert "did not run: a job stores at most" in run(make, export, **settings).error
    assert len(work.ran) == (3 if settings else 5)


@once
def test_a_full_store_keeps_a_step_from_starting(make, work):
    def export():
        step("large", bytes, 900_000, repeatable=True)
        step("charge", work, "charge")

    job = run(make, export, store="memory://?max_bytes=500000")
    assert "the store is full" in job.error and not work.ran


@once
def test_the_memory_store_counts_steps_and_requests_until_their_job_ends(make, work, gate):
    def export(text, size):
        step("large", bytes, size, repeatable=True)
        step("charge", work, "charge")
        gate.wait(60)

    jobs = make(Jobs, resume={EXPORT: export}, store="memory://?max_bytes=1000000")
    first = jobs.run(EXPORT, export, "x" * 200_000, 200_000, wait=0)
    eventually(lambda: work.ran["charge"])
    with pytest.raises(ServerBusy):
        jobs.run(EXPORT, export, "y" * 200_000, 0)
    assert "the store is full" in jobs.run(EXPORT, export, "", 200_000).error
    gate.set()
    eventually(lambda: jobs.get(first.id).status == "completed")
    with crash_at(service_of(jobs), "charge"):
        for _ in range(3):
            assert jobs.run(EXPORT, export, "y" * 200_000, 200_000).status == "completed"


@once
def test_a_name_is_used_once(make, work):
    job = run(make, lambda: [step("page", work, number) for number in range(2)])
    assert "used the step name 'page' already" in job.error and work.ran == {0: 1}


@on_each_store
def test_results_are_written_behind_and_the_job_keeps_its_progress(make, work, gate):
    def export():
        step("page", work, "page", repeatable=True)
        if current_job().attempt == 1:
            progress(3, 9, label="Copying")
        else:
            progress(phase="again")
        work("waiting")
        gate.wait(60)

    jobs = make(Jobs, resume={EXPORT: export})
    job = jobs.run(EXPORT, export, wait=0)
    eventually(lambda: work.ran["waiting"])
    eventually(lambda: not jobs._engine._leases._due)
    crash(jobs)
    eventually(lambda: work.ran["waiting"] == 2)
    job = jobs.get(job.id)
    assert (job.status, job.phase, job.progress.done, work.ran["page"]) == (
        "running",
        "again",
        3,
        1,
    )


@on_each_store
def test_a_renewal_that_overtakes_a_crash_does_not_put_off_the_next_attempt(make, work, gate):
    def export():
        work("waiting")
        gate.wait(60)

    jobs = make(Jobs, resume={EXPORT: export})
    jobs.run(EXPORT, export, wait=0)
    eventually(lambda: work.ran["waiting"])
    on_its_way = jobs._engine._roster.leased()
    crash(jobs)
    jobs._engine._leases.renew(on_its_way, [], 3600)
    eventually(lambda: work.ran["waiting"] == 2)


def test_outside_a_resumable_job_a_step_is_a_call(work):
    async def both():
        return [await astep("a", work, "a", {1}), await astep("a", anyio.sleep, 0)]

    assert anyio.run(both) == [{1}, None]
    with Jobs("memory://") as jobs:
        assert jobs.run(Kind("plain"), lambda: [step("a", int), step("a", int)]).result == [0, 0]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: step(int, "a"), "name comes first"),
        (lambda: step("\ud800", int), "name comes first"),
        (lambda: step("a", 3), "its function and then the arguments"),
        (lambda: step("a", anyio.sleep, 0), "astep"),
        (lambda: Kind("a", resumable="yes"), "resumable"),
        (lambda: Kind("a", on_end="mail"), "on_end"),
        (lambda: Jobs("memory://", resume=[EXPORT]), "kind: function"),
        (lambda: Jobs("memory://", resume={"export": int}), "each Kind"),
        (lambda: Jobs("memory://", resume={Kind("a"): int}), "resumable=True"),
        (lambda: Jobs("memory://", resume={EXPORT: anyio.sleep}), "AsyncJobs"),
        (lambda: Jobs("memory://").run(EXPORT, int), "resume="),
        (lambda: Jobs("memory://", resume={EXPORT: int}).run(EXPORT, str), "another function"),
        (lambda: Jobs("memory://", resume={EXPORT: int}).run(EXPORT, int, {1}), "JSON values"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ConfigError, match=message):
        mistake()


def test_crash_at_a_step_that_is_never_reached_fails_the_test():
    with pytest.raises(AssertionError, match="'typo'"), crash_at(Jobs("memory://"), "typo"):
        pass
