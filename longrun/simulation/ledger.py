"""What has been seen to happen: the facts against which the invariants are checked."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from msgspec import Struct, field

from longrun import Capacity, LongrunError, Route
from longrun.simulation.calls import Call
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
    """A job with all its attempts. Off a job route it has no `route`, and no `id`."""

    id: str
    account: str
    key: str | None
    route: Route | None
    pools: tuple[Capacity, ...]
    call: Call
    worker: int
    began: float
    status: int
    body: bytes
    attempt: int = 1  # The one that the store last gave it to.
    lapses_from: float = math.inf  # Once its worker is in trouble, its lease may end.
    lapses_by: float = math.inf  # Once its worker is gone, it must read as interrupted by then.
    stored_at: float = math.inf  # This and the next are by the wall clock.
    ended_by: float = math.inf
    evicted_by: float = math.inf
    resume_within: float = 0.0
    runs: dict[int, int] = field(default_factory=dict)  # How often each step has started.
    stored_steps: set[int] = field(default_factory=set)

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
        self._queues: dict[float, deque[tuple[float, Work, float]]] = defaultdict(deque)

    def add(self, job: Work, now: float, delay: float) -> None:
        self._queues[delay].append((now + delay, job, job.stored_at))

    def pop_due(self, now: float) -> Iterator[Work]:
        for queue in self._queues.values():
            while queue and queue[0][0] <= now:
                _, job, stored_at = queue.popleft()
                if job.stored_at == stored_at:  # Or else it has been resumed, or has ended anew.
                    yield job


class Ledger:
    """It only watches: nothing that a client is told comes from here.

    Attributes:
        lease: The policy's, once a worker has opened the store.
        calm_from: When all that the faults so far can make lapse has lapsed.
        on_stir: Called as that is put off.
        is_crowded: The store may have been over its `budget`, and so dropped things early.
    """

    def __init__(self, world: World, workers: int, seed: int, budget: float) -> None:
        self.world = world
        self.lease = self.calm_from = 0.0
        self.on_stir: Callable[[], None] = lambda: None
        self.is_crowded = False
        self.jobs: dict[str, Work] = {}
        self.outages = [0] * workers
        self.drain_ends = [math.inf] * workers  # What one still runs then may be interrupted.
        self.troubles = [0] * workers  # How many each has had.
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
            work.lapses_from = min(work.lapses_from, self.world.now)

    def note_take_over(self, job: Work, worker: int, attempt: int) -> None:
        self._unsettled[job.worker].pop(job, None)
        job.worker, job.attempt = worker, attempt
        job.lapses_by = job.stored_at = job.ended_by = math.inf
        self.note_start(job)

    def note_hand_over(self, job: Work) -> None:
        self._unsettled[job.worker].pop(job, None)
        self._stir()
        job.lapses_by = self.world.now + job.resume_within
        is_cut_off = self.world.now >= self.drain_ends[job.worker]
        job.lapses_from = min(job.lapses_from, self.world.now if is_cut_off else job.lapses_by)

    def held_by(self, worker: int) -> list[Work]:
        return list(self._unsettled[worker])

    def note_end(self, work: Work) -> None:
        """The store has a job's outcome, or another request has been answered."""
        work.stored_at = work.ended_by = self.world.wall()
        if self.world.now >= self.drain_ends[work.worker]:
            work.lapses_from = min(work.lapses_from, self.world.now)
        if work.lapses_from <= self.world.now:  # It may have lapsed before the clock was set back.
            work.ended_by = max(work.ended_by, self._latest_wall)
        self._unsettled[work.worker].pop(work, None)
        if work.id:
            self._forgotten.add(work, work.ended_by, work.lifetime)

    def note_size(self, kept_bytes: int) -> None:
        if kept_bytes + (len(self.jobs) + 1) * _MOST_BYTES_BESIDE_A_BODY > self._budget:
            self.is_crowded = True

    def note_trouble(self, worker: int) -> None:
        self.troubles[worker] += 1
        self._stir()
        # A worker in good health never lets half of a lease run out.
        for work in self._unsettled[worker]:
            work.lapses_from = min(work.lapses_from, self.world.now + self.lease / 2)

    def note_crash(self, worker: int) -> None:
        self.note_trouble(worker)
        for work in self._unsettled[worker]:
            work.lapses_by = self.world.now + self.lease + work.resume_within
        self._unsettled[worker].clear()

    def step_clock(self, seconds: float) -> None:
        world = self.world
        self._latest_wall = max(self._latest_wall, world.wall())
        world.epoch += seconds
        self.calm_from += max(0.0, -seconds)
        self._stir()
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
        return [job for job in due if self.jobs.pop(job.id, None)]

    def _stir(self) -> None:
        self.calm_from = max(self.calm_from, self.world.now + 2 * self.lease)
        self.on_stir()
