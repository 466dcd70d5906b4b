"""A row from one script and two sizes."""

from collections.abc import Callable
from functools import partial

from benchmarks.harness.rows import FLAT, Scaling
from benchmarks.harness.timing import AsyncScript, Side

# For work that must touch all that it is given, at ten times the size.
LINEAR = 10 * FLAT
# An account's kept jobs. Each one's answer has twice as many bytes.
KEPT = (50, 500)


def at_sizes(
    work: str,
    store: str,
    script: Callable[..., AsyncScript],
    sizes: tuple[int, int],
    label: Callable[[int], str],
    most: float = FLAT,
    rounds: int = 5,
    quick_sizes: tuple[int, int] | None = None,
) -> Scaling:
    small, large = (Side(label(size), partial(script, size=size)) for size in sizes)
    smaller = quick_sizes and at_sizes(work, store, script, quick_sizes, label, most)
    return Scaling(work, store, small, large, most, rounds, smaller=smaller)
