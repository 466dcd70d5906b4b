"""No more handlers run at once than a kind, a pool or a process allows."""

from collections import defaultdict
from collections.abc import Hashable

from longrun.simulation.ledger import Ledger, Work

NAME = "caps"


class Caps:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._holders: dict[Hashable, dict[Work, None]] = defaultdict(dict)

    def on_start(self, work: Work, max_jobs: int) -> list[dict[Work, None]]:
        """Returns the groups that it joined, which it must leave when its handler ends."""
        self._ledger.checks[NAME] += 1
        groups = [self._join(work, pool, pool.slots, "its pool") for pool in work.pools]
        if work.route is not None:
            kind = work.route.kind
            groups.append(self._join(work, (work.account, kind.name), kind.max_running, "its kind"))
            groups.append(self._join(work, work.worker, max_jobs, "max_jobs"))
        return groups

    def _join(self, work: Work, name: Hashable, most: int, cap: str) -> dict[Work, None]:
        group = self._holders[name]
        group[work] = None
        if len(group) > most:
            # Work that has lost its lease goes on, but its slot is free.
            leased = sum(other.lapses_from > self._ledger.world.now for other in group)
            if leased > most:
                self._ledger.fail(NAME, f"{work} makes {leased} at once, and {cap} allows {most}")
        return group
