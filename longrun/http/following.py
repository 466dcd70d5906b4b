"""Holds a poll or a repeat while its job runs."""

from contextlib import AbstractContextManager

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
        self,
        request: Request,
        job: Snapshot,
        wait: float,
        at_least: float = 0.0,
        *,
        or_its_stream: bool = False,
    ) -> tuple[Snapshot | None, float]:
        """The job at its end, after the wait or when the caller hangs up; and the wait as cut.

        Args:
            at_least: The real seconds to wait, even with no wait.
            or_its_stream: Or as soon as it has a stream, and then with its `head`.
        """
        latest: Snapshot | None = job
        if job.state is RUNNING and (wait or at_least > 0):
            latest, wait = await self._wait(request, job, wait, at_least, or_its_stream)
        if or_its_stream and latest is not None:
            latest = await self._engine.with_head(request.runtime, latest)
        return latest, wait

    def hold(self, request: Request, job: Snapshot, wait: float) -> AbstractContextManager[float]:
        return self._holds.allow(request, job.claim.account, wait, _MOST_HELD)

    async def _wait(
        self, request: Request, job: Snapshot, wait: float, at_least: float, or_its_stream: bool
    ) -> tuple[Snapshot | None, float]:
        clock = self._engine.clock
        runtime, hung_up = request.runtime, Signal()
        request.held_for = job
        listener = runtime.spawn(request.notice_hang_up(hung_up)) if runtime.suspends else None
        try:
            with self.hold(request, job, wait) as wait:
                until = (clock.waits, request.seen_at + wait)
                if at_least > max(0.0, until[1] - clock.waits.now()):
                    until = (clock.real, clock.real.now() + at_least)
                return await self._engine.wait_for_job(
                    runtime, job, until, hung_up, or_its_stream=or_its_stream
                ), wait
        finally:
            if listener is not None:
                listener.cancel()
