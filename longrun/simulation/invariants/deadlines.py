"""Every request about a job is answered within its wait, unless its worker stood still."""

from longrun.simulation.ledger import ROUNDING, Ledger
from longrun.testing import VirtualWorker

NAME = "deadlines"


class Deadlines:
    def __init__(self, ledger: Ledger, deadline: float) -> None:
        self._ledger = ledger
        self._deadline = deadline

    def check(self, worker: VirtualWorker, seen_at: float, wait: float) -> None:
        """For a request that has just been answered, or is still held."""
        self._ledger.checks[NAME] += 1
        now = self._ledger.world.now
        if now - seen_at <= wait or worker.held is not None:
            return
        allowed = min(wait + 2 * worker.grace, self._deadline)
        if now > max(seen_at + allowed, worker.resumed_at + 2 * worker.grace) + ROUNDING:
            how = f"a request was held for {now - seen_at:.3f} s, and its wait is {wait:g} s"
            self._ledger.fail(NAME, how)
