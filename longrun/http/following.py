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
        self, request: Request, job: Snapshot, wait: float
    ) -> tuple[Snapshot | None, float]:
        """The job at its end, after the wait or when the caller hangs up; and the wait as cut."""
        if job.state is not RUNNING or not wait:
            return job, wait
        runtime, hung_up = request.runtime, Signal()
        request.held_for = job
        listener = runtime.spawn(request.notice_hang_up(hung_up)) if runtime.suspends else None
        try:
            with self._holds.allow(request, job.claim.account, wait, _MOST_HELD) as wait:
                until = (self._engine.clock.waits, request.seen_at + wait)
                return await self._engine.wait_for_job(runtime, job, until, hung_up), wait
        finally:
            if listener is not None:
                listener.cancel()
