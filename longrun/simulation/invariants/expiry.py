"""A job reads as running, ended, expired (410) and forgotten (404), each at the right moment."""

import math

from longrun.simulation.invariants.kept import KeptAnswers
from longrun.simulation.invariants.keys import frees
from longrun.simulation.ledger import ROUNDING, Ledger, Work
from longrun.simulation.reply import RUNNING, Reply

NAME = "expiry"


class Expiry:
    def __init__(self, ledger: Ledger, kept: KeptAnswers) -> None:
        self._ledger = ledger
        self._kept = kept

    def on_reply(self, job: Work, reply: Reply, seen_at: float) -> None:
        self._ledger.checks[NAME] += 1
        if wrong := self._fault_in(job, reply.outcome, seen_at):
            self._ledger.fail(NAME, f"{job} got {reply.status} {reply.outcome} {wrong}")

    def on_unknown_job(self, reply: Reply) -> None:
        self._ledger.fail(NAME, f"a {reply.status} names a job that is forgotten, or never ran")

    def _fault_in(self, job: Work, outcome: str, seen_at: float) -> str | None:
        ledger, now = self._ledger, self._ledger.world.now
        if outcome == RUNNING:
            # `respond-async` gets its 202 even if the job that it started has just ended.
            if job.stored_at < math.inf and job.began < seen_at:
                return "after it had ended"
            return "after its lease had ended" if now > job.lapses_by + ROUNDING else None
        if outcome == "job_not_found":
            may_go_early = ledger.is_crowded and (not job.key or frees(job))
            is_due = may_go_early or ledger.may_be_older(job, job.lifetime)
            return None if is_due else "while it should be remembered"
        if outcome == "job_result_expired":
            if ledger.must_be_older(job, job.lifetime):
                return "after it should be forgotten"
            is_due = ledger.may_be_older(job, job.keep) or self._kept.explains_loss_of(job)
            return None if is_due else "while its answer should be kept"
        if outcome == "job_interrupted" and now < min(
            job.lapses_from, ledger.drain_ends[job.worker]
        ):
            return "while its lease was good"
        is_gone = job.evicted_by < seen_at or ledger.must_be_older(job, job.keep)
        return "after its answer should be gone" if is_gone else None
