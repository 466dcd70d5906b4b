"""What benchmarks find, and how each kind of finding reads as lines of a table."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

Samples = list[float]
Unit = Literal["seconds", "bytes", "per second", "percent", "times", "count"]

# Names the side that does the least that any design with longrun's promises could do.
FLOOR = "floor"


def _scaled(value: float, units: dict[str, float]) -> str:
    name = next((name for name, size in units.items() if abs(value) >= size), list(units)[-1])
    return f"{_number(value / units[name])} {name}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 3):.3g}"


FORMATS: dict[Unit, Callable[[float], str]] = {
    "seconds": lambda seconds: _scaled(seconds, {"s": 1, "ms": 1e-3, "µs": 1e-6}),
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
    """The side "longrun" beside its peers. `FLOOR`, and a name in brackets, are only shown."""

    COLUMNS: ClassVar = ("work", "store", "longrun", "peer", "the peer's", "ratio", "target", "")

    work: str
    store: str
    unit: Unit
    sides: dict[str, Samples]
    target: float

    def ratios(self, peer: str, of: str = "longrun") -> Samples:
        """How many times better than the peer a side was, in each round."""
        pairs = zip(self.sides[of], self.sides[peer], strict=True)
        if self.unit == "per second":
            return [ours / theirs for ours, theirs in pairs]
        return [theirs / max(ours, 1e-9) for ours, theirs in pairs]  # Noise can make it negative.

    @property
    def peers(self) -> list[str]:
        """First the one that decides: the fastest without brackets."""
        peers = [name for name in self.sides if name not in ("longrun", FLOOR)]
        return sorted(peers, key=lambda it: (it[0] == "(", statistics.median(self.ratios(it))))

    @property
    def met(self) -> bool:
        return statistics.median(self.ratios(self.peers[0])) >= self.target

    def lines(self) -> list[list[str]]:
        best, *others = (
            [peer, summary(self.sides[peer], self.unit), summary(self.ratios(peer), "times")]
            for peer in self.peers
        )
        ours = [self.work, self.store, summary(self.sides["longrun"], self.unit)]
        first = [*ours, *best, f"{self.target:g}x", _verdict(self.met)]
        lines = [first, *(["", "", "", *other, "", ""] for other in others)]
        if FLOOR in self.sides:
            least = summary(self.sides[FLOOR], self.unit)
            ratio = summary(self.ratios(self.peers[0], of=FLOOR), "times")
            lines.append(["its floor", "", least, *best[:2], ratio, "", ""])
        return lines


@dataclass(frozen=True)
class Figure:
    """One quantity, and the bound that its median should stay under."""

    COLUMNS: ClassVar = ("work", "store", "figure", "target", "")

    work: str
    store: str
    unit: Unit
    samples: Samples
    under: float | None = None

    @property
    def met(self) -> bool | None:
        return statistics.median(self.samples) < self.under if self.under else None

    def lines(self) -> list[list[str]]:
        target = f"under {FORMATS[self.unit](self.under)}" if self.under else ""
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
    most: float

    @property
    def growth(self) -> float:
        return statistics.median(self.large) / statistics.median(self.small)

    @property
    def met(self) -> bool:
        return self.growth <= self.most

    def lines(self) -> list[list[str]]:
        figures = [summary(self.small, self.unit), summary(self.large, self.unit)]
        target = [f"at most {self.most:g}x", _verdict(self.met)]
        return [[self.work, self.store, self.sizes, *figures, f"{self.growth:.2f}x", *target]]


Result = Ratio | Figure | Growth
