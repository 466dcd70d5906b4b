"""Keeps this process's jobs and slots alive in the store, from a thread that no handler blocks."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from longrun.core.errors import StoreUnavailable
from longrun.core.job_state import RUNNING, State
from longrun.engine.backlog import Backlog
from longrun.engine.run import Run, Slot
from longrun.engine.stopping import stop
from longrun.runtime.chore import Chore
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.greenlets import repeat_on_real_thread
from longrun.runtime.threads import THREADS, run_blocking
from longrun.stores.protocol import Session, Store, Terms

_RENEWALS_PER_LEASE = 4
_SHARE_PROGRESS_AFTER = 0.1
_BATCH = 500


class Leases:
    """A renewal also carries progress out, and a request to stop back."""

    on_stranded: Callable[[Run], None]  # Ends a run whose event loop has closed under it.

    def __init__(self, store: Store, session: Session, terms: Terms, backlog: Backlog) -> None:
        self._open_session = partial(store.open, terms)
        self._session = session
        self._lease = terms.lease
        self._timers = terms.clock.real
        self._backlog = backlog
        self.renewer = Chore(self._timers, terms.lease / _RENEWALS_PER_LEASE, self._renew_all)
        self._messenger = Chore(self._timers, _SHARE_PROGRESS_AFTER, self._renew_due)
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self.runs: dict[str, Run] = {}  # Until their outcomes are stored.
        self.slots: dict[Slot, bool] = {}  # Whether the store knows of each.
        self._due: dict[str, Run] = {}
        self._renewed_at: float | None = None

    def keep_alive(self) -> None:
        """Call this after adding a run or a slot."""
        if self._renewed_at is None:
            self._renewed_at = self._timers.now()
            repeat_on_real_thread(self._lease / _RENEWALS_PER_LEASE, self._renew_if_overdue)
        self.renewer.schedule()

    def renew_soon(self, run: Run) -> None:
        self._due[run.record.id] = run
        if not self._messenger.scheduled:
            self._messenger.schedule()

    def renew(
        self, runs: list[Run], slots: list[Slot], lease: float, session: Session | None = None
    ) -> None:
        session = session or self._session
        try:
            for start in range(0, len(runs), _BATCH):
                batch = runs[start : start + _BATCH]
                records = [run.save_progress() for run in batch]
                must_stop = set(run_blocking(session.renew(THREADS, records, lease)))
                for run in batch:
                    if run.record.id in must_stop:
                        stop(run, State.CANCELLED, self._timers)
            if slots:
                run_blocking(session.renew_slots(THREADS, slots, lease))
        except StoreUnavailable as error:
            self._backlog.report(error)

    def close(self) -> None:
        if not self.runs and not self.slots:
            self.renewer.cancel()
            self._messenger.cancel()

    def _renew_if_overdue(self) -> None:
        is_overdue = self._timers.now() - (self._renewed_at or 0.0) > self._lease / 3
        if is_overdue and (self.runs or self.slots):
            # A session of its own, since a greenlet that stands still may be using the other.
            with closing(self._open_session()) as session:
                self.renew(list(self.runs.values()), list(self.slots), self._lease, session)

    def _renew_all(self) -> bool:
        self._renewed_at = self._timers.now()
        runs = list(self.runs.values())
        closed = {runtime for runtime in {run.runtime for run in runs} if runtime.closed}
        for run in runs:
            if run.runtime in closed and run.record.state is RUNNING:
                self.on_stranded(run)
        self.renew(runs, list(self.slots), self._lease)
        return bool(self.runs or self.slots)

    def _renew_due(self) -> bool:
        due = [self._due.pop(job_id) for job_id in list(self._due)]
        self.renew([run for run in due if run.record.id in self.runs], [], self._lease)
        return False
