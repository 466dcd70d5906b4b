"""What has been seen to happen: the facts against which the invariants are checked."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator

from msgspec import Struct

from longrun import Capacity, LongrunError, Route
from longrun.simulation.values import clock_time
from longrun.testing import World

# Stores round times, and so do floats.
ROUNDING = 0.002
_MOST_BYTES_BESIDE_A_BODY = 4096


class InvariantBroken(LongrunError, AssertionError):
    """longrun broke one of its promises. The same seed breaks it again, at the same moment."""

    def __init__(self, invariant: str, at: float, seed: int, how: str) -> None:
        super().__init__(f"'{invariant}' was broken at {clock_time(at)} with seed {seed}: {how}")
        self.invariant = invariant
        self.at = at
        self.seed = seed


class Work(Struct, eq=False, gc=False):
    """One run of a handler. Off a job route it has no `route`, and no `id`."""

    id: str
    account: str
    key: str | None
    route: Route | None
    pools: tuple[Capacity, ...]
    worker: int
    began: float
    status: int
    body: bytes
    lapses_from: float = math.inf  # Once its worker is in trouble, its lease may end.
    lapses_by: float = math.inf  # Once its worker is dead, it must.
    stored_at: float = math.inf  # This and the next are by the wall clock.
    ended_by: float = math.inf
    evicted_by: float = math.inf

    def __str__(self) -> str:
        what = f"'{self.route.kind.name}' job" if self.route else "request"
        return f"the {what} that {self.account!r} began at {clock_time(self.began)}"

    @property
    def keep(self) -> float:
        return self.route.kind.keep if self.route else 0.0

    @property
    def lifetime(self) -> float:
        return self.route.kind.keep + self.route.kind.remember if self.route else 0.0


class Agenda:
    """Jobs that fall due some delay after they are added. Those of one delay are in order."""

    def __init__(self) -> None:
        self._queues: dict[float, deque[tuple[float, Work]]] = defaultdict(deque)

    def add(self, job: Work, now: float, delay: float) -> None:
        self._queues[delay].append((now + delay, job))

    def pop_due(self, now: float) -> Iterator[Work]:
        for queue in self._queues.values():
            while queue and queue[0][0] <= now:
                yield queue.popleft()[1]


class Ledger:
    """It only watches: nothing that a client is told comes from here.

    Attributes:
        lease: The policy's, once a worker has opened the store.
        is_crowded: The store may have been over its `budget`, and so dropped things early.
    """

    def __init__(self, world: World, workers: int, seed: int, budget: float) -> None:
        self.world = world
        self.lease = 0.0
        self.is_crowded = False
        self.jobs: dict[str, Work] = {}
        self.outages = [0] * workers
        self.checks: dict[str, int] = defaultdict(int)
        self._seed = seed
        self._budget = budget
        self._unsettled: list[dict[Work, None]] = [{} for _ in range(workers)]
        self._forgotten = Agenda()
        self._least_epoch = self._most_epoch = self._latest_wall = world.epoch

    def fail(self, invariant: str, how: str) -> None:
        self.world.fail(InvariantBroken(invariant, self.world.now, self._seed, how))

    def note_start(self, work: Work) -> None:
        self._unsettled[work.worker][work] = None
        if work.id:
            self.jobs[work.id] = work
        if self.outages[work.worker]:
            work.lapses_from = work.began

    def note_end(self, work: Work) -> None:
        """The store has a job's outcome, or another request has been answered."""
        work.stored_at = work.ended_by = self.world.wall()
        if work.lapses_from <= self.world.now:  # It may have lapsed before the clock was set back.
            work.ended_by = max(work.ended_by, self._latest_wall)
        if self._unsettled[work.worker].pop(work, True) is None and work.id:
            self._forgotten.add(work, work.ended_by, work.lifetime)

    def note_size(self, kept_bytes: int) -> None:
        if kept_bytes + (len(self.jobs) + 1) * _MOST_BYTES_BESIDE_A_BODY > self._budget:
            self.is_crowded = True

    def note_trouble(self, worker: int) -> None:
        # A worker in good health never lets half of a lease run out.
        for work in self._unsettled[worker]:
            work.lapses_from = min(work.lapses_from, self.world.now + self.lease / 2)

    def note_crash(self, worker: int) -> None:
        self.note_trouble(worker)
        for work in self._unsettled[worker]:
            work.lapses_by = self.world.now + self.lease
        self._unsettled[worker].clear()

    def step_clock(self, seconds: float) -> None:
        world = self.world
        self._latest_wall = max(self._latest_wall, world.wall())
        world.epoch += seconds
        self._least_epoch = min(self._least_epoch, world.epoch)
        self._most_epoch = max(self._most_epoch, world.epoch)

    def may_be_older(self, job: Work, seconds: float) -> bool:
        """Whether a store may hold that the job ended that long ago."""
        ended = min(job.stored_at, job.lapses_from + self._least_epoch)
        return max(self._latest_wall, self.world.wall()) >= ended + seconds - ROUNDING

    def must_be_older(self, job: Work, seconds: float) -> bool:
        ended = min(job.ended_by, job.lapses_by + self._most_epoch)
        return self.world.wall() > ended + seconds + ROUNDING

    def drop_forgotten(self, rewind: float) -> list[Work]:
        """Let go of jobs that stay forgotten even if the clock is set back by `rewind`."""
        due = self._forgotten.pop_due(self.world.wall() - rewind - ROUNDING)
        return [self.jobs.pop(job.id) for job in due]
