"""Holds a poll or a repeat while its job runs."""

from longrun.core.job_state import RUNNING
from longrun.core.stored_job import Snapshot
from longrun.engine.engine import Engine
from longrun.http.holds import Holds
from longrun.http.request import Request
from longrun.runtime.base import Signal

_MOST_HELD = 8


class Follower:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._holds = Holds()

    async def follow(
        self, request: Request, job: Snapshot, wait: float, at_least: float = 0.0
    ) -> tuple[Snapshot | None, float]:
        """The job at its end, after the wait or when the caller hangs up; and the wait as cut.

        Args:
            at_least: The real seconds to wait, even with no wait.
        """
        if job.state is not RUNNING or not (wait or at_least > 0):
            return job, wait
        clock = self._engine.clock
        runtime, hung_up = request.runtime, Signal()
        request.held_for = job
        listener = runtime.spawn(request.notice_hang_up(hung_up)) if runtime.suspends else None
        try:
            with self._holds.allow(request, job.claim.account, wait, _MOST_HELD) as wait:
                until = (clock.waits, request.seen_at + wait)
                if at_least > max(0.0, until[1] - clock.waits.now()):
                    until = (clock.real, clock.real.now() + at_least)
                return await self._engine.wait_for_job(runtime, job, until, hung_up), wait
        finally:
            if listener is not None:
                listener.cancel()
