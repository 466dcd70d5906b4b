"""One side's part in a row: it sets up, has its step timed, and checks that the work was done."""

import asyncio
import inspect
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from benchmarks.harness.results import Figure, Samples, Unit
from benchmarks.harness.stores import Store

T = TypeVar("T")


@dataclass
class Trial:
    store: Store
    quick: bool
    turns: Iterable[object]  # Waits for each of this side's turns.
    turn_seconds: float
    found: list[Any] = field(default_factory=list)  # A sample a turn, or an experiment's results.

    def size(self, full: T, *, quick: T) -> T:
        return quick if self.quick else full

    def report(self, work: str, unit: Unit, samples: Samples, under: float | None = None) -> None:
        self.found.append(Figure(work, self.store.kind, unit, samples, under))

    async def time(self, step: Callable[[int], Any], callers: int = 1, fewest: int = 1) -> int:
        """Calls a sync or async `step` with 0, 1, 2 and so on, and returns how often.

        A turn is a few batches, each of at least `fewest` steps. Its sample is one step's time.
        """
        is_async = inspect.isawaitable(first_step := step(0))
        await settled(first_step)
        steps, batch = 1, fewest
        for _ in self.turns:
            first, spent = steps, 0.0
            while spent < self.turn_seconds * 0.7:
                numbers, started = range(steps, steps + batch), time.perf_counter()
                if is_async:
                    await share(step, numbers, callers)
                else:
                    for number in numbers:
                        step(number)
                took = time.perf_counter() - started
                spent, steps = spent + took, numbers.stop
                fitting = int(batch * min(self.turn_seconds, 0.2) / took)
                batch = max(fewest, min(fitting, batch * 10))
            self.found.append(spent / (steps - first))
        return steps


Side = Callable[[Trial], Awaitable[object]]


async def share(step: Callable[[int], Awaitable[object]], numbers: range, callers: int) -> None:
    """Take each numbered step once, with this many in flight."""
    remaining = iter(numbers)

    async def caller() -> None:
        for number in remaining:
            await step(number)

    await asyncio.gather(*(caller() for _ in range(callers)))


async def settled(value: Any) -> Any:
    """Lets one row drive a sync interface and its async twin."""
    return await value if inspect.iscoroutine(value) else value
