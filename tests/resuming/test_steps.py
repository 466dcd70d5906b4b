"""What a step does, and what a later attempt finds."""

from collections import Counter

from longrun import Jobs, Kind, current_job, step
from longrun.testing import crash_at

EXPORT = Kind("export", resumable=True)


def test_a_later_attempt_gets_stored_results_and_runs_the_rest(make):
    ran, seen = Counter(), []

    def work(name, result):
        ran[name] += 1
        return result

    def export(pages):
        seen.append(step("charge", work, "charge", {1: (2, 3)}))
        seen.append(step("file", work, "file", result=bytearray(b"\xff"), repeatable=True))
        for page in pages:
            step(f"page {page}", work, page, None, repeatable=True)
        return current_job().attempt

    jobs = make(Jobs, resume={EXPORT: export})
    with crash_at(jobs.service if hasattr(jobs, "service") else jobs, "page 1", during=True):
        job = jobs.run(EXPORT, export, (0, 1, 2))
    assert job.result == 2
    assert ran == {"charge": 1, "file": 1, 0: 1, 1: 2, 2: 1}
    assert seen == [{"1": [2, 3]}, b"\xff"] * 2
