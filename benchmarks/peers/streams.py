"""Events a second, from a handler on one worker to a reader on another."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from benchmarks.apps import streaming
from benchmarks.apps.streaming import go, reader_of
from benchmarks.harness import REDIS, Store, Trial, contest, serving


async def relayed(make_app: Callable[[Store], object], streams: int, trial: Trial) -> None:
    """The reader that started each stream has left, as after a reload."""
    streams = trial.size(streams, quick=min(streams, 3))
    count = trial.size(max(20_000 // streams, 200), quick=20)
    app = partial(make_app, trial.store)
    with serving(app) as one, serving(app) as other:
        for turn, _ in enumerate(trial.turns):
            readers = []
            for name in (f"stream-{turn}-{number}" for number in range(streams)):
                (await reader_of(one.port, name, count=count)).close()
                readers.append(await reader_of(other.port, name, count=count))
            started = time.perf_counter()
            await go(one.port)
            assert await asyncio.gather(*(it.count() for it in readers)) == [count] * streams
            trial.found.append((time.perf_counter() - started) / (count * streams))


ROWS = [
    contest(
        f"events to another worker, streams at once: {streams}",
        REDIS,
        2,
        {
            "longrun": partial(relayed, streaming.with_longrun, streams),
            "resumable-stream": partial(relayed, streaming.with_resumable_stream, streams),
        },
        "per second",
    )
    for streams in (1, 200)
]
