"""Keeps this process's jobs and slots alive in the store, from a thread that no handler blocks."""

from collections.abc import Callable

from longrun.core.errors import StoreUnavailable
from longrun.core.job_state import RUNNING, State
from longrun.engine.backlog import Backlog
from longrun.engine.run import Run, Slot
from longrun.engine.stopping import stop
from longrun.runtime.chore import Chore
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.threads import THREADS, run_blocking
from longrun.stores.protocol import Session, Terms

_RENEWALS_PER_LEASE = 4
_SHARE_PROGRESS_AFTER = 0.1
_BATCH = 500


class Leases:
    """A renewal also carries progress out, and a request to stop back."""

    on_stranded: Callable[[Run], None]  # Ends a run whose event loop has closed under it.

    def __init__(self, session: Session, terms: Terms, backlog: Backlog) -> None:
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

    def renew_soon(self, run: Run) -> None:
        self._due[run.record.id] = run
        if not self._messenger.scheduled:
            self._messenger.schedule()

    def renew(self, runs: list[Run], slots: list[Slot], lease: float) -> None:
        try:
            for start in range(0, len(runs), _BATCH):
                batch = runs[start : start + _BATCH]
                records = [run.save_progress() for run in batch]
                must_stop = set(run_blocking(self._session.renew(THREADS, records, lease)))
                for run in batch:
                    if run.record.id in must_stop:
                        stop(run, State.CANCELLED, self._timers)
            if slots:
                run_blocking(self._session.renew_slots(THREADS, slots, lease))
        except StoreUnavailable as error:
            self._backlog.report(error)

    def close(self) -> None:
        if not self.runs and not self.slots:
            self.renewer.cancel()
            self._messenger.cancel()

    def _renew_all(self) -> bool:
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
