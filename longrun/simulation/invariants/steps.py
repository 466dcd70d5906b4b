"""A step that is not repeatable starts once, and a stored step never runs again."""

import re

from longrun.simulation.ledger import Ledger, Work

ONE_START = "one-start-per-step"
STORED = "stored-steps"

# Each run of a step has a result of its own, which can be seen in what goes to the store.
_RESULT = re.compile(rb"<step (\d+), run \d+>")


class Steps:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def on_start(self, job: Work, number: int) -> bytes:
        """Returns the result that this run is to give."""
        ledger, runs = self._ledger, job.runs
        runs[number] = runs.get(number, 0) + 1
        if not job.call.steps[number]:
            ledger.checks[ONE_START] += 1
            if runs[number] > 1:
                ledger.fail(ONE_START, f"step {number} of {job} started twice")
        if number in job.stored_steps:
            ledger.fail(STORED, f"step {number} of {job} was stored, and ran again")
        return b"<step %d, run %d>" % (number, runs[number])

    def on_stored(self, job_id: str, written: bytes) -> None:
        if job := self._ledger.jobs.get(job_id):
            job.stored_steps.update(map(int, _RESULT.findall(written)))

    def on_result(self, job: Work, number: int, result: bytes) -> None:
        """For whatever `astep` returned, fresh or stored."""
        self._ledger.checks[STORED] += 1
        if (found := _RESULT.fullmatch(result)) is None or int(found[1]) != number:
            self._ledger.fail(STORED, f"step {number} of {job} gave a result that is not its own")
