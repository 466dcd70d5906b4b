"""Runs a row: each side in its own process, on its own store, and in turns."""

import asyncio
import logging
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from logging.handlers import BufferingHandler
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.harness.processes import Child
from benchmarks.harness.results import FORMATS, Result
from benchmarks.harness.stores import Store, empty_stores
from benchmarks.harness.trial import Side, Trial

Found = dict[str, list[Any]]


@dataclass(frozen=True)
class Row:
    work: str
    store: str
    sides: Mapping[str, Side]  # The first is the one to profile.
    conclude: Callable[[Found], Sequence[Result]]
    rounds: int
    turn_seconds: float = 0.1
    # Outside its turn a side is paused, so that none pays for another's polling or garbage.
    pauses: bool = True

    @property
    def name(self) -> str:
        return f"{self.work} ({self.store})"

    def matches(self, phrase: str) -> bool:
        return all(word in self.name.lower() for word in phrase.lower().split())

    def measure(self, quick: bool) -> Sequence[Result]:
        warm_up = 0 if quick or not self.rounds else 1
        rounds, patience = (min(self.rounds, 1), 120) if quick else (self.rounds, 1800)
        with empty_stores(self.store) as stores, ExitStack() as stack:
            mains = [partial(self._play, it, next(stores), quick) for it in self.sides.values()]
            children = [stack.enter_context(closing(Child(main))) for main in mains]
            if rounds:
                self._give_turns(children, warm_up + rounds, patience)
            found = [child.receive(patience)[warm_up:] for child in children]
        return self.conclude(dict(zip(self.sides, found, strict=True)))

    def loop(self, quick: bool, seconds: float) -> Iterator[object]:
        """Run the first side in this process, for one long turn."""
        with empty_stores(self.store) as stores:
            trial = Trial(next(stores), quick, [True], seconds)
            for it in asyncio.run(_checked(next(iter(self.sides.values())), trial)):
                yield f"{FORMATS['seconds'](it)} a step" if isinstance(it, float) else it

    def _give_turns(self, children: list[Child], rounds: int, patience: float) -> None:
        def wait_for(child: Child) -> None:
            child.receive(patience)
            if self.pauses:
                child.signal(signal.SIGSTOP)

        def wake(child: Child, has_turn: bool) -> None:
            child.signal(signal.SIGCONT)
            child.pipe.send(has_turn)

        for child in children:
            wait_for(child)
        for number in range(rounds):
            for child in children[:: -1 if number % 2 else 1]:
                wake(child, has_turn=True)
                wait_for(child)
        for child in children:
            wake(child, has_turn=False)

    def _play(self, side: Side, store: Store, quick: bool, pipe: Connection) -> list[Any]:
        def next_turn() -> object:
            pipe.send("waiting")
            return pipe.recv()

        seconds = 0.005 if quick else self.turn_seconds
        trial = Trial(store, quick, iter(next_turn, False), seconds)
        # Never closed: some peers close their connections only when they are collected.
        return asyncio.new_event_loop().run_until_complete(_checked(side, trial))


async def _checked(side: Side, trial: Trial) -> list[Any]:
    """A warning fails the row: in an outage longrun counts limits in memory, which looks fast."""
    warnings = BufferingHandler(capacity=1 << 30)
    warnings.setLevel(logging.WARNING)
    logging.getLogger("longrun").addHandler(warnings)
    await side(trial)
    assert not warnings.buffer, [record.getMessage() for record in warnings.buffer]
    return trial.found
