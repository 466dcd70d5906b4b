"""What benchmarks find, and how each kind of finding reads as lines of a table."""

import operator
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

Samples = list[float]
Unit = Literal["seconds", "bytes", "per second", "percent", "times", "count"]
Target = tuple[Literal["under", "at most", "at least"], float]

_HOLDS = {"under": operator.lt, "at most": operator.le, "at least": operator.ge}


def duration(seconds: float) -> str:
    return _scaled(seconds, {"s": 1, "ms": 1e-3, "µs": 1e-6})


def _scaled(value: float, units: dict[str, float]) -> str:
    name = next((name for name, size in units.items() if abs(value) >= size), list(units)[-1])
    return f"{_number(value / units[name])} {name}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):.3g}"


FORMATS: dict[Unit, Callable[[float], str]] = {
    "seconds": duration,
    "bytes": lambda size: _scaled(size, {"MiB": 1 << 20, "KiB": 1 << 10, "B": 1}),
    "per second": lambda rate: f"{_number(rate)}/s",
    "percent": lambda share: f"{_number(share)}%",
    "times": lambda ratio: f"{_number(ratio)}x",
    "count": _number,
}


def quartiles(samples: Samples) -> list[float]:
    return statistics.quantiles(samples, method="inclusive") if samples[1:] else samples * 3


def summary(samples: Samples, unit: Unit) -> str:
    """The median, and half the distance between the quartiles."""
    low, median, high = quartiles(samples)
    show = FORMATS[unit]
    if len(samples) == 1:
        return show(median)
    spread = (high - low) / 2
    relative = unit != "percent" and spread < abs(median)
    return f"{show(median)} ± {f'{spread / abs(median):.0%}' if relative else show(spread)}"


def _verdict(met: bool | None) -> str:
    return {True: "met", False: "**missed**", None: ""}[met]


@dataclass(frozen=True)
class Ratio:
    """longrun beside its peers. The target applies to the best of those that are `judged`."""

    COLUMNS: ClassVar = ("work", "store", "longrun", "peer", "the peer's", "ratio", "target", "")

    work: str
    store: str
    unit: Unit
    longrun: Samples
    judged: dict[str, Samples]
    shown: dict[str, Samples]
    target: float | None

    def ratios(self, peer: str) -> Samples:
        """How many times better longrun was, in each round."""
        pairs = zip(self.longrun, (self.judged | self.shown)[peer], strict=True)
        if self.unit == "per second":
            return [ours / theirs for ours, theirs in pairs]
        return [theirs / max(ours, 1e-9) for ours, theirs in pairs]  # Noise can make it negative.

    @property
    def best_peer(self) -> str:
        return min(self.judged, key=lambda peer: statistics.median(self.ratios(peer)))

    @property
    def met(self) -> bool | None:
        ratio = statistics.median(self.ratios(self.best_peer))
        return None if self.target is None else ratio >= self.target

    def lines(self) -> list[list[str]]:
        peers, best = self.judged | self.shown, self.best_peer

        def beside(peer: str) -> list[str]:
            name = f"({peer})" if peer in self.shown else peer
            return [name, summary(peers[peer], self.unit), summary(self.ratios(peer), "times")]

        ours = [self.work, self.store, summary(self.longrun, self.unit)]
        target = [f"{self.target:g}x" if self.target else "", _verdict(self.met)]
        others = [["", "", "", *beside(peer), "", ""] for peer in peers if peer != best]
        return [[*ours, *beside(best), *target], *others]


@dataclass(frozen=True)
class Figure:
    """One quantity, and the bound that its median should keep."""

    COLUMNS: ClassVar = ("work", "store", "figure", "target", "")

    work: str
    store: str
    unit: Unit
    samples: Samples
    target: Target | None = None

    @property
    def met(self) -> bool | None:
        if self.target is None:
            return None
        relation, bound = self.target
        return bool(_HOLDS[relation](statistics.median(self.samples), bound))

    def lines(self) -> list[list[str]]:
        target = f"{self.target[0]} {FORMATS[self.unit](self.target[1])}" if self.target else ""
        figure = summary(self.samples, self.unit)
        return [[self.work, self.store, figure, target, _verdict(self.met)]]


@dataclass(frozen=True)
class Growth:
    """The same quantity at a small size and at a large one."""

    COLUMNS: ClassVar = ("work", "store", "from, to", "at first", "then", "growth", "target", "")

    work: str
    store: str
    sizes: str
    unit: Unit
    small: Samples
    large: Samples
    most: float | None

    @property
    def growth(self) -> float:
        return statistics.median(self.large) / statistics.median(self.small)

    @property
    def met(self) -> bool | None:
        return None if self.most is None else self.growth <= self.most

    def lines(self) -> list[list[str]]:
        figures = [summary(self.small, self.unit), summary(self.large, self.unit)]
        target = [f"at most {self.most:g}x" if self.most else "", _verdict(self.met)]
        return [[self.work, self.store, self.sizes, *figures, f"{self.growth:.2f}x", *target]]


Result = Ratio | Figure | Growth
