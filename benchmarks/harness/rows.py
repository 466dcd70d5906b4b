"""The kinds of row: beside peers, beside a bare side, at two sizes, and on its own."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from benchmarks.harness.results import FLOOR, FORMATS, Figure, Growth, Ratio, Result, Samples, Unit
from benchmarks.harness.stores import MEMORY
from benchmarks.harness.trial import Side, Trial
from benchmarks.harness.turns import Found, Row

BARE = "bare"
FLAT = 1.5  # Growth below this is within what caches and noise explain.
LINEAR = 10 * FLAT  # For work that must touch all that it is given, at ten times the size.


def contest(
    work: str, store: str, target: float, sides: Mapping[str, Side], unit: Unit = "seconds"
) -> Row:
    """The side "longrun" beside peers. With a `BARE` side, only the time added to that counts."""

    def conclude(times: Found) -> list[Result]:
        if bare := times.pop(BARE, None):
            times = {name: _added(samples, bare) for name, samples in times.items()}
        if unit == "per second":
            times = {name: [1 / it for it in samples] for name, samples in times.items()}
        return [Ratio(work, store, unit, times, target)]

    return Row(work, store, sides, conclude, rounds=9)


def overhead(
    work: str,
    ours: Side,
    bare: Side,
    unit: Unit,
    under: float | None = None,
    floor: Side | None = None,
) -> Row:
    """What longrun adds to a bare side, in seconds or as a percentage of it."""

    def conclude(times: Found) -> list[Result]:
        def extra(side: str) -> Samples:
            added = _added(times[side], times[BARE])
            shares = (100 * part / whole for part, whole in zip(added, times[BARE], strict=True))
            return list(shares) if unit == "percent" else added

        least = [Figure("its floor", "", unit, extra(FLOOR))] if floor else []
        return [Figure(work, MEMORY, unit, extra("longrun"), under), *least]

    sides = {"longrun": ours, BARE: bare} | ({FLOOR: floor} if floor else {})
    return Row(work, MEMORY, sides, conclude, rounds=21)


def scaling(
    work: str,
    store: str,
    side: Callable[[Trial, int], Awaitable[object]],
    sizes: tuple[int, int],
    of: str,
    most: float = FLAT,
    rounds: int = 5,
) -> Row:
    """The same side at two sizes, which count whatever `of` names."""
    small, large = (FORMATS["bytes"](it) if of == "bytes" else f"{it:,} {of}" for it in sizes)

    def at(size: int, trial: Trial) -> Awaitable[object]:
        # 2 MiB is still enough to be spooled to a file.
        return side(trial, trial.size(size, quick=min(*sizes, 2 << 20)))

    def conclude(times: Found) -> list[Result]:
        spans = f"{small}, {large}"
        return [Growth(work, store, spans, "seconds", times[small], times[large], most)]

    sides = {large: partial(at, sizes[1]), small: partial(at, sizes[0])}
    return Row(f"{work}, {small} to {large}", store, sides, conclude, rounds, turn_seconds=0.02)


def experiment(work: str, store: str, side: Side) -> Row:
    """A side that takes no turns, and reports its own figures."""
    return Row(work, store, {"longrun": side}, lambda found: found["longrun"], rounds=0)


def _added(times: Samples, bare: Samples) -> Samples:
    return [whole - part for whole, part in zip(times, bare, strict=True)]
