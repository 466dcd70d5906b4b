"""The jobs that this process runs, and whether it has room for another."""

import threading

from longrun.core.claim import Claim, is_within_fair_share
from longrun.engine.run import Run
from longrun.runtime.base import Runtime, Signal
from longrun.runtime.forks import reset_now_and_after_forks


class Roster:
    """A run is leased until its outcome is stored, and active until its handler has returned."""

    def __init__(self, max_jobs: int) -> None:
        self._max_jobs, self._half = max_jobs, max_jobs // 2
        self.is_open = True
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self.lock = threading.Lock()
        self._leased: dict[str, Run] = {}
        self._by_account: dict[str, dict[str | Run, Run]] = {}  # By key, where there is one.
        self._active: set[Run] = set()
        self._errands: dict[object, Runtime] = {}
        self._change: Signal | None = None

    def leased(self) -> list[Run]:
        return list(self._leased.values())

    def active(self) -> list[Run]:
        return list(self._active)

    def is_active(self, run: Run) -> bool:
        return run in self._active

    def find(self, job_id: str) -> Run | None:
        return self._leased.get(job_id)

    def holder_of_key(self, claim: Claim) -> Run | None:
        runs = self._by_account.get(claim.account)
        run = runs and runs.get(claim.key)
        return None if not run or (run.outcome and run.outcome.frees_key) else run

    def has_room(self, account: str) -> bool:
        leased = self._leased
        if len(leased) < self._half:  # No account can be past its share.
            return self.is_open
        own = self._by_account.get(account, {})
        if is_within_fair_share(len(own), self._max_jobs - len(leased)):
            return self.is_open
        # A caller may have seen a job's end in the store before its own run has heard that.
        held, in_all = (sum(not run.outcome for run in list(it.values())) for it in (own, leased))
        return self.is_open and is_within_fair_share(held, self._max_jobs - in_all)

    def add(self, run: Run) -> bool:
        """Take a run on, unless the process has filled up since its job was claimed."""
        claim = run.claim
        with self.lock:
            if not self.has_room(claim.account):
                return False
            self._by_account.setdefault(claim.account, {})[claim.key or run] = run
            self._leased[claim.id] = run
            self._active.add(run)
        return True

    def note_stored(self, run: Run) -> None:
        claim = run.claim
        with self.lock:
            if self._leased.get(claim.id) is run:  # A later attempt may run here by now.
                del self._leased[claim.id]
            runs, name = self._by_account.get(claim.account, {}), claim.key or run
            if runs.get(name) is run:  # A key that it has freed may have a new run already.
                del runs[name]
                if not runs:
                    del self._by_account[claim.account]
        if self._change is not None:
            self._change.set()

    def note_returned(self, run: Run) -> None:
        self._active.discard(run)
        run.leave()
        if self._change is not None:
            self._change.set()

    def errands(self) -> list[Runtime]:
        """Where work is under way that is no run's, and that a drain waits for all the same."""
        return list(self._errands.values())

    def begin_errand(self, name: object, runtime: Runtime) -> None:
        self._errands[name] = runtime

    def end_errand(self, name: object) -> None:
        self._errands.pop(name, None)
        if self._change is not None:
            self._change.set()

    def next_change(self) -> Signal:
        with self.lock:
            if self._change is None or self._change.is_set:
                self._change = Signal()
            return self._change
