"""How a process's jobs end with it."""

from collections.abc import Callable

from longrun.core.job_state import INTERRUPTED
from longrun.core.outcome import Outcome
from longrun.engine.outages import Backlog
from longrun.engine.resuming.scout import Scout
from longrun.engine.roster import Roster
from longrun.engine.run import CURRENT_RUN, Run
from longrun.engine.runner import Runner
from longrun.engine.settings import Settings
from longrun.engine.waiter import Waiter
from longrun.runtime import servers, stop_signal
from longrun.runtime.base import Runtime
from longrun.runtime.threads import THREADS, run_blocking
from longrun.runtime.timers import real_monotonic

_TIME_TO_UNWIND = 0.25
_TIME_TO_STORE = 3.0
_TIME_TO_SEND_A_202 = 0.5
_DRAIN_UNDER_A_RELOADER = 0.25


class Shutdown:
    def __init__(
        self,
        roster: Roster,
        runner: Runner,
        waiter: Waiter,
        backlog: Backlog,
        scout: Scout,
        settings: Settings,
    ) -> None:
        self._roster = roster
        self._runner = runner
        self._waiter = waiter
        self._backlog = backlog
        self._scout = scout
        self._clock = settings.terms.clock
        self._drain = settings.drain
        self._is_drain_chosen = settings.is_drain_chosen
        self._signalled_at: float | None = None
        self._goes_first = False
        self._servers_patience: float | None = None

    def reopen(self) -> None:
        self._roster.is_open, self._signalled_at = True, None
        self._waiter.hold_again()

    def listen(self, *, before_the_server: bool) -> bool:
        """Begin to drain at the server's stop signal. Return whether that was so already."""
        if not self._is_drain_chosen and servers.reloads_on_changes():
            self._drain = _DRAIN_UNDER_A_RELOADER  # Somebody is waiting for their new code.
        self._servers_patience = servers.patience_with_open_requests()
        self._goes_first = before_the_server
        return stop_signal.listen(self, before_the_server=before_the_server)

    def go_first(self) -> bool:
        """From now on, drain before the server hears its signal. False if it has heard it."""
        if not self._goes_first and self._signalled_at is None:
            self.listen(before_the_server=True)
        return self._goes_first

    def begin_to_stop(self) -> None:
        self._roster.is_open, self._signalled_at = False, self._signalled_at or real_monotonic()
        patience = self._servers_patience
        self._waiter.let_go(None if patience is None else patience - _TIME_TO_SEND_A_202)

    def finish_stopping(self) -> None:
        run_blocking(self.drain(THREADS))

    def drain_at_exit(self, began: float) -> None:
        was_open = self._roster.is_open
        run_blocking(self.drain(THREADS, began))
        self._roster.is_open = was_open  # A server on a thread may outlive the main thread.

    async def drain(self, runtime: Runtime, since: float | None = None) -> None:
        """Refuse new jobs, give the running ones time, and hand over or interrupt the rest."""
        self._roster.is_open, since = False, self._signalled_at or since
        self._scout.close()
        seconds = self._drain if since is None else since + self._drain - real_monotonic()
        await self._wait_while(runtime, self._has_work, seconds)
        for run in self._roster.active():
            run.stop(INTERRUPTED, even_after_its_answer=True)
            await self._runner.end(runtime, run, Outcome(INTERRUPTED))
        await self._wait_while(runtime, self._is_unwinding, _TIME_TO_UNWIND)
        if self._signalled_at is not None:  # The server waits for them, and the store may be away.
            self._waiter.own_let_go.set()
        await self._wait_while(runtime, self._is_storing, _TIME_TO_STORE)  # For another drain.
        await self._backlog.flush(runtime)
        await self._wait_while(runtime, self._has_errands, _TIME_TO_UNWIND)

    def _has_work(self, runtime: Runtime) -> bool:
        is_unstored = any(run.outcome is not None for run in self._roster.leased())
        is_running = any(_can_move(run, runtime) for run in self._roster.active())
        return is_unstored or is_running or self._has_errands(runtime)

    def _has_errands(self, runtime: Runtime) -> bool:
        return any(it is runtime or not it.stalled for it in self._roster.errands())

    def _is_storing(self, runtime: Runtime) -> bool:
        return any(
            not run.ended.is_set and _can_move(run, runtime) for run in self._roster.leased()
        )

    def _is_unwinding(self, runtime: Runtime) -> bool:
        return any(
            run.runtime.suspends and _can_move(run, runtime) for run in self._roster.active()
        )

    async def _wait_while(
        self, runtime: Runtime, is_busy: Callable[[Runtime], bool], seconds: float
    ) -> None:
        # On both clocks, so that a virtual one can cut a drain short but never hang it.
        deadlines = [(it, it.now() + seconds) for it in (self._clock.real, self._clock.waits)]
        while all(timers.now() < deadline for timers, deadline in deadlines):
            change = self._roster.next_change()
            if not is_busy(runtime):
                return
            await runtime.wait((change,), *deadlines)


def _can_move(run: Run, waiting_on: Runtime) -> bool:
    """Whether a run can get anywhere while the caller waits for it."""
    return run is not CURRENT_RUN.get() and (run.runtime is waiting_on or not run.runtime.stalled)
