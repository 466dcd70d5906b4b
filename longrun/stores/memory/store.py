"""What all sessions of one memory store share."""

from longrun.core import checks
from longrun.runtime.forks import ForkSafeLock
from longrun.stores.memory.budget import Budget
from longrun.stores.memory.jobs import MemoryJobs
from longrun.stores.memory.limits import Buckets, Slots
from longrun.stores.memory.table import JobTable
from longrun.stores.protocol import Session, Terms
from longrun.stores.watchers import Watchers


class MemoryStore:
    """Jobs and limits for one process, shared by all its threads and event loops.

    Args:
        max_bytes: The budget for jobs and their answers, over all accounts.
    """

    def __init__(self, max_bytes: int = 512 << 20) -> None:
        self.budget = Budget(checks.count("max_bytes", max_bytes))
        self.buckets: dict[str, Buckets] = {}
        self.tables: dict[str, JobTable] = {}
        self._pools: dict[str, dict[str, dict[str, float]]] = {}
        self._watchers = Watchers()
        self._guard = ForkSafeLock()

    def open(self, terms: Terms) -> Session:
        name = terms.namespace
        self.tables.setdefault(name, JobTable(name, self.budget, self.tables))
        jobs = MemoryJobs(self.tables, self.budget.size, self._guard, self._watchers, terms)
        buckets = self.buckets.setdefault(name, Buckets(terms.clock))
        slots = Slots(terms.clock, terms.lease, self._pools.setdefault(name, {}))
        return Session(jobs, self._watchers, buckets, slots, jobs.close, is_shared=False)
