"""The rows that are timed in turns: beside peers, beside a bare side, and at two sizes."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.harness.bench import Bench, Row
from benchmarks.harness.results import Figure, Growth, Ratio, Result, Samples, Target, Unit
from benchmarks.harness.timing import Side, loop_side, time_in_turns

FLAT = 1.5  # Growth below this is within what caches and noise explain.


@dataclass(frozen=True)
class Contest(Row):
    """longrun beside peers. With a `bare` side, only the time added to that counts."""

    target: float
    longrun: Side
    judged: Sequence[Side]
    shown: Sequence[Side] = ()
    bare: Side | None = None
    as_rate: bool = False

    def measure(self, bench: Bench) -> list[Result]:
        sides = [self.longrun, *self.judged, *self.shown, *([self.bare] if self.bare else [])]
        rounds, turn = bench.size((9, 0.1), quick=(3, 0.03))
        times = time_in_turns(bench, self.store, sides, rounds=rounds, turn=turn)
        if self.bare:
            times = [added(samples, times[-1]) for samples in times]
        if self.as_rate:
            times = [[1 / seconds for seconds in samples] for samples in times]
        of = dict(zip((side.name for side in sides), times, strict=True))
        judged = {side.name: of[side.name] for side in self.judged}
        shown = {side.name: of[side.name] for side in self.shown}
        unit: Unit = "per second" if self.as_rate else "seconds"
        return [Ratio(self.work, self.store, unit, times[0], judged, shown, self.target)]

    def loop(self, bench: Bench, seconds: float) -> str:
        return loop_side(self.longrun, bench.new_store(self.store), seconds)


@dataclass(frozen=True)
class Overhead(Row):
    """What longrun adds to a bare side, in seconds or as a percentage of it."""

    longrun: Side
    bare: Side
    unit: Unit
    under: float | None

    def measure(self, bench: Bench) -> list[Result]:
        rounds, turn = bench.size((21, 0.1), quick=(3, 0.03))
        sides = [self.longrun, self.bare]
        ours, bare = time_in_turns(bench, self.store, sides, rounds=rounds, turn=turn)
        extra = added(ours, bare)
        if self.unit == "percent":
            extra = [100 * part / whole for part, whole in zip(extra, bare, strict=True)]
        target: Target | None = ("under", self.under) if self.under else None
        return [Figure(self.work, self.store, self.unit, extra, target)]

    def loop(self, bench: Bench, seconds: float) -> str:
        return loop_side(self.longrun, bench.new_store(self.store), seconds)


@dataclass(frozen=True)
class Scaling(Row):
    """The same call of longrun's at two sizes, which the sides' names give."""

    small: Side
    large: Side
    most: float | None = FLAT
    rounds: int = 5

    @property
    def name(self) -> str:
        return f"{self.work}, {self.small.name} to {self.large.name} ({self.store})"

    def measure(self, bench: Bench) -> list[Result]:
        rounds, turn = bench.size((self.rounds, 0.02), quick=(1, 0.005))
        sides = [self.small, self.large]
        small, large = time_in_turns(bench, self.store, sides, rounds=rounds, turn=turn)
        sizes = f"{self.small.name}, {self.large.name}"
        return [Growth(self.work, self.store, sizes, "seconds", small, large, self.most)]

    def loop(self, bench: Bench, seconds: float) -> str:
        return loop_side(self.large, bench.new_store(self.store), seconds)


def added(times: Samples, bare: Samples) -> Samples:
    return [whole - part for whole, part in zip(times, bare, strict=True)]
