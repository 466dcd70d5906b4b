"""Keeps this process's jobs and slots alive in the store, from a thread that no handler blocks."""

from collections.abc import Callable
from contextlib import closing, suppress

from longrun.core.errors import StoreUnavailable
from longrun.core.stored_job import Verdict
from longrun.engine.outages import OutageLog
from longrun.engine.pools import Pools
from longrun.engine.roster import Roster
from longrun.engine.run import Run
from longrun.engine.runner import Runner
from longrun.runtime.chore import Chore
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.greenlets import repeat_on_real_thread
from longrun.runtime.threads import THREADS, run_blocking
from longrun.stores.protocol import Session, Slot, Terms

_RENEWALS_PER_LEASE = 4
_SHARE_PROGRESS_AFTER = 0.1
_BATCH = 500
_MOST_WATCHED = 100  # Some stores poll for news.
_WATCH_AFTER = 1.0


class Leases:
    """A renewal also carries progress out, and the store's verdict back."""

    def __init__(
        self,
        session: Session,
        open_session: Callable[[], Session],
        terms: Terms,
        roster: Roster,
        runner: Runner,
        pools: Pools,
        outages: OutageLog,
    ) -> None:
        self._session = session
        self._open_session = open_session
        self._lease = terms.lease
        self._timers = terms.clock.real
        self._waits = terms.clock.waits
        self._roster = roster
        self._runner = runner
        self._pools = pools
        self._outages = outages
        self._renewer = Chore(self._timers, terms.lease / _RENEWALS_PER_LEASE, self._renew_all)
        self._messenger = Chore(self._timers, _SHARE_PROGRESS_AFTER, self._renew_due)
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._due: dict[str, Run] = {}
        self._renewed_at: float | None = None

    def keep_alive(self) -> None:
        """Call this as a run or a slot is added. It raises if no thread can be had."""
        if self._renewer.scheduled:
            return
        if self._renewed_at is None:
            self._renewed_at = self._timers.now()
            repeat_on_real_thread(self._lease / _RENEWALS_PER_LEASE, self._renew_if_overdue)
        self._renewer.schedule()

    def renew_soon(self, run: Run) -> None:
        self._due[run.claim.id] = run
        if not self._messenger.scheduled:
            self._messenger.schedule()

    def renew(
        self, runs: list[Run], slots: list[Slot], lease: float, session: Session | None = None
    ) -> None:
        session = session or self._session
        try:
            for start in range(0, len(runs), _BATCH):
                batch = runs[start : start + _BATCH]
                asked_at = self._timers.now()
                renewing = session.jobs.renew(THREADS, [run.renewal() for run in batch], lease)
                for run, verdict in zip(batch, run_blocking(renewing), strict=True):
                    if run.is_handed_over:
                        if lease and verdict is not Verdict.LOST:  # This overtook its hand-over.
                            self.renew([run], [], 0.0, session)
                    elif verdict is Verdict.GO_ON:
                        if run.journal is not None:
                            run.journal.note_renewal(asked_at)
                    elif verdict is Verdict.STOP or session is self._session:
                        run_blocking(self._runner.obey(THREADS, run, verdict))
        except StoreUnavailable as error:
            self._outages.note(error)
        try:  # Even so: the pools may be in another store.
            if slots:
                run_blocking(session.slots.renew(THREADS, slots, lease))
        except StoreUnavailable as error:
            self._outages.note(error)

    def close(self) -> None:
        if not self._roster.leased() and not self._pools.held():
            self._renewer.cancel()
            self._messenger.cancel()

    def _renew_if_overdue(self) -> None:
        runs, slots = self._roster.leased(), self._pools.held()
        if (runs or slots) and self._timers.now() - (self._renewed_at or 0.0) > self._lease / 3:
            # A session of its own, since a greenlet that stands still may be using the other.
            with closing(self._open_session()) as session:
                self.renew(runs, slots, self._lease, session)

    def _renew_all(self) -> bool:
        self._renewed_at = self._timers.now()
        runs, slots = self._roster.leased(), self._pools.held()
        closed = {runtime for runtime in {run.runtime for run in runs} if runtime.closed}
        for run in runs:
            if run.runtime in closed and run.outcome is None:
                run_blocking(self._runner.interrupt(run, THREADS))
        for run in runs[:_MOST_WATCHED]:  # The oldest are those that an operator may abandon.
            if self._waits.now() - run.began >= _WATCH_AFTER:
                with suppress(RuntimeError):  # No thread can be had. Renewals still tell it.
                    self._runner.watch(run)
        self.renew(runs, slots, self._lease)
        return bool(self._roster.leased() or self._pools.held())

    def _renew_due(self) -> bool:
        due = [self._due.pop(job_id) for job_id in list(self._due)]
        self.renew([run for run in due if self._roster.find(run.claim.id)], [], self._lease)
        return False
