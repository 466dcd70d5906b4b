"""What an operator looks for, over all accounts."""

import heapq
import math
from collections.abc import Iterable

from msgspec import Struct

from longrun.core.idempotency import key_as_sent
from longrun.core.job_state import EXPIRED, STATUS_OF, State
from longrun.core.stored_job import Snapshot

Place = tuple[float, str]  # When a job started, and its id.


def place_of(job: Snapshot) -> Place:
    return job.started_at, job.claim.id


class Query(Struct, frozen=True):
    """An empty text matches any job. Only an `id` or a `key` finds one that has expired."""

    id: str = ""
    key: str = ""  # As it was sent, by any user.
    account: str = ""
    kind: str = ""
    states: tuple[State, ...] = tuple(STATUS_OF)
    since: float = 0.0
    before: Place = (math.inf, "")

    def matches(self, job: Snapshot) -> bool:
        claim = job.claim
        return (
            job.state in self.states
            and (job.state is not EXPIRED or bool(self.id or self.key))
            and self.id in ("", claim.id)
            and self.account in ("", claim.account)
            and self.kind in ("", claim.kind)
            and self.key in ("", key_as_sent(claim.key))
            and self.since <= job.started_at
            and place_of(job) < self.before
        )

    def pick(self, jobs: Iterable[Snapshot], count: int) -> list[Snapshot]:
        """The newest that match."""
        return heapq.nlargest(count, filter(self.matches, jobs), key=place_of)
