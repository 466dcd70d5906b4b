"""How a process's jobs end with it."""

from collections.abc import Callable

from longrun.core.job_state import RUNNING, State
from longrun.engine.backlog import Backlog
from longrun.engine.leases import Leases
from longrun.engine.run import CURRENT_RUN, Run
from longrun.engine.runner import Runner
from longrun.engine.settings import Settings
from longrun.engine.stopping import abort
from longrun.runtime.base import Runtime, Signal
from longrun.runtime.exit import call_at_exit
from longrun.runtime.threads import THREADS, run_blocking
from longrun.runtime.timers import REAL_TIMERS, real_monotonic
from longrun.runtime.workers import WORKERS
from longrun.stores.protocol import Session

_TIME_TO_UNWIND = 0.25


class Shutdown:
    def __init__(
        self, session: Session, leases: Leases, runner: Runner, backlog: Backlog, settings: Settings
    ) -> None:
        self._session = session
        self._leases = leases
        self._runner = runner
        self._backlog = backlog
        self._drain = settings.drain
        self._clock = settings.terms.clock
        self.is_arranged = False

    def arrange_for_exit(self) -> None:
        self.is_arranged = True
        call_at_exit(self._drain_at_exit)

    async def drain(self, runtime: Runtime, seconds: float | None = None) -> None:
        """Refuse new jobs, give the running ones time, and record the rest as interrupted."""
        runner = self._runner
        runner.accepting = False
        await self._wait_while(runtime, self._has_work, self._drain if seconds is None else seconds)
        for run in list(runner.active):
            abort(run)
            await runner.end(runtime, run, State.INTERRUPTED)
        await self._wait_while(runtime, self._is_unwinding, _TIME_TO_UNWIND, real_only=True)
        await self._backlog.flush(runtime)

    async def close(self, runtime: Runtime) -> None:
        """Drain, and let go of threads and connections."""
        await self.drain(runtime)
        self._leases.close()
        await runtime.call(self._session.close)
        WORKERS.retire_idle()
        REAL_TIMERS.retire_if_idle()

    def _drain_at_exit(self, began: float) -> None:
        was_accepting = self._runner.accepting
        run_blocking(self.drain(THREADS, began + self._drain - real_monotonic()))
        # A server on a thread of its own may outlive the main thread.
        self._runner.accepting = was_accepting

    def _has_work(self, runtime: Runtime) -> bool:
        unstored = any(run.record.state is not RUNNING for run in list(self._leases.runs.values()))
        return unstored or any(_can_move(run, runtime) for run in list(self._runner.active))

    def _is_unwinding(self, runtime: Runtime) -> bool:
        return any(run.is_async and _can_move(run, runtime) for run in list(self._runner.active))

    async def _wait_while(
        self,
        runtime: Runtime,
        busy: Callable[[Runtime], bool],
        seconds: float,
        real_only: bool = False,
    ) -> None:
        # On both clocks, so that a virtual one can cut a drain short but never hang it.
        clocks = [self._clock.real] if real_only else [self._clock.real, self._clock.waits]
        deadlines = [(timers, timers.now() + seconds) for timers in clocks]
        while all(timers.now() < deadline for timers, deadline in deadlines):
            news = self._runner.one_left
            if news is None or news.is_set:
                news = self._runner.one_left = Signal()
            if not busy(runtime):
                return
            await runtime.wait(news, *deadlines)


def _can_move(run: Run, waiting_on: Runtime) -> bool:
    """Whether a run can get anywhere while the caller waits for it."""
    return run is not CURRENT_RUN.get() and (run.runtime is waiting_on or not run.runtime.stalled)
