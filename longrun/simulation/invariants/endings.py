"""A job that is left is taken up, its last attempt's answer stands, and `on_end` hears of it."""

import math
from collections.abc import Callable, Hashable, Set

from longrun import Job
from longrun.simulation.ledger import Ledger, Work
from longrun.simulation.reply import Reply
from longrun.stores import State

ONE_ANSWER = "one-answer"
EVERY_JOB_ENDS = "every-job-ends"
ON_END = "on-end"

_TIME_TO_TAKE_UP = 1.0


class Endings:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._untold: dict[str, tuple[Work, State | None]] = {}

    def on_stored(self, job: Work, attempt: int, state: State) -> None:
        if job.resume_within:
            self._ledger.checks[ONE_ANSWER] += 1
        if attempt != job.attempt:
            how = f"attempt {attempt} ended {job}, which attempt {job.attempt} owns"
            self._ledger.fail(ONE_ANSWER, how)
        self.expect(job, state)

    def on_reply(self, job: Work, reply: Reply) -> None:
        if reply.signed_by is not None and (attempt := int(reply.signed_by[1])) != job.attempt:
            how = f"{job} gave the answer of attempt {attempt}, and attempt {job.attempt} owns it"
            self._ledger.fail(ONE_ANSWER, how)

    async def watch(self, job: Work, able_workers: Callable[[], Set[Hashable]]) -> None:
        """Follow a resumable job whose worker is gone, until it has another or is past hope."""
        ledger, world, attempt = self._ledger, self._ledger.world, job.attempt
        ledger.checks[EVERY_JOB_ENDS] += 1
        await world.outside.after(job.lapses_by - job.resume_within - world.now)
        before: Set[Hashable] = set()
        while job.attempt == attempt and job.stored_at == math.inf and world.now < job.lapses_by:
            able = able_workers()
            # It may have to wait for its pool, and after earlier trouble it may be too late.
            if able & before and not job.pools and world.now < job.lapses_from + job.resume_within:
                ledger.fail(EVERY_JOB_ENDS, f"{job} was left, and a worker did not take it up")
            before = able
            await world.outside.after(_TIME_TO_TAKE_UP)

    def expect(self, job: Work, state: State | None) -> None:
        """A call of `on_end` is owed: for that outcome, or with `None` for any."""
        if job.route is not None and job.route.kind.on_end is not None:
            self._untold[job.id] = job, state

    def on_told(self, told: Job) -> None:
        self._ledger.checks[ON_END] += 1
        _, state = self._untold.get(told.id, (None, None))
        if state is None or told.outcome in (state, State.EXPIRED):
            self._untold.pop(told.id, None)

    def check_all_were_told(self, fault_seconds: float) -> None:
        ledger = self._ledger
        for job, _ in self._untold.values():
            # The store may have forgotten it before any worker could make the call.
            if job.lifetime > fault_seconds + 2 * ledger.lease and not ledger.is_crowded:
                ledger.fail(ON_END, f"on_end never heard how {job} ended")
