"""Times several ways of doing the same work, in turns."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.harness.bench import Bench
from benchmarks.harness.processes import Child
from benchmarks.harness.results import Samples, duration

Step = Callable[[int], object]
AsyncStep = Callable[[int], Awaitable[object]]
Script = Generator[Step, int, None]
AsyncScript = AsyncGenerator[AsyncStep, int]


@dataclass(frozen=True)
class Side:
    """One way of doing a row's work.

    `script(store_url)` sets up and yields a step, which is called with 0, 1, 2 and so on. It is
    then sent the number of steps, checks that their work was done, and cleans up.
    """

    name: str
    script: Callable[[str], Script | AsyncScript]
    callers: int = 1  # The tasks that take async steps at once.
    fewest_steps: int = 1  # In a turn.


def time_in_turns(
    bench: Bench, store: str, sides: Sequence[Side], *, rounds: int, turn: float
) -> list[Samples]:
    """The seconds a step of each side, in each round.

    Each side has its own process and store. It is paused outside its turn, so that no side pays
    for another's polling, timers or garbage.
    """
    urls = [bench.new_store(store) for _ in sides]
    with ExitStack() as stack:
        children = [
            stack.enter_context(Child(partial(_take_turns, side, url, turn)))
            for side, url in zip(sides, urls, strict=True)
        ]
        for child in children:
            child.receive()
            child.pause()
        times: dict[Child, Samples] = {child: [] for child in children}
        for number in range(1 + rounds):
            for child in children[:: -1 if number % 2 else 1]:
                child.resume()
                child.send(True)
                times[child].append(child.receive())
                child.pause()
        for child in children:
            child.resume()
            child.send(False)
        for child in children:
            child.receive()
    return [samples[1:] for samples in times.values()]  # The first round warms up.


def loop_side(side: Side, store: str, seconds: float) -> str:
    with _opened(side, store) as stepper:
        each = stepper.turn(seconds)
    return f"{stepper.steps:,} steps of {duration(each)}"


class _Stepper:
    def __init__(self, side: Side, run: Callable[[range], object]) -> None:
        self.steps = 0
        self._run = run
        self._fewest = self._batch = side.fewest_steps

    def turn(self, seconds: float) -> float:
        """Take steps for about this long, in as few batches as may be. Returns a step's time."""
        first, spent = self.steps, 0.0
        while spent < seconds * 0.7:
            numbers = range(self.steps, self.steps + self._batch)
            started = time.perf_counter()
            self._run(numbers)
            took = time.perf_counter() - started
            spent, self.steps = spent + took, numbers.stop
            fitting = int(self._batch * min(seconds, 0.2) / took)
            self._batch = max(self._fewest, min(fitting, self._batch * 10))
        return spent / (self.steps - first)


def _take_turns(side: Side, store: str, seconds: float, pipe: Connection) -> None:
    with _opened(side, store) as stepper:
        pipe.send("ready")
        while pipe.recv():
            pipe.send(stepper.turn(seconds))


@contextmanager
def _opened(side: Side, store: str) -> Iterator[_Stepper]:
    script = side.script(store)
    if isinstance(script, Generator):
        stepper = _Stepper(side, partial(_step_through, next(script)))
        yield stepper
        with suppress(StopIteration):
            script.send(stepper.steps)
        return
    # Never closed: some peers close their connections only when they are collected.
    run = asyncio.new_event_loop().run_until_complete
    step = run(_resume(script, None))
    stepper = _Stepper(side, lambda numbers: run(share(step, numbers, side.callers)))
    yield stepper
    run(_resume(script, stepper.steps))


async def _resume(script: AsyncGenerator[Any, Any], value: int | None) -> Any:
    with suppress(StopAsyncIteration):
        return await script.asend(value)


def _step_through(step: Step, numbers: range) -> None:
    for number in numbers:
        step(number)


async def share(step: AsyncStep, numbers: range, callers: int) -> None:
    """Take each numbered step once, with this many in flight."""
    remaining = iter(numbers)

    async def caller() -> None:
        for number in remaining:
            await step(number)

    await asyncio.gather(*(caller() for _ in range(callers)))
