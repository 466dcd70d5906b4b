"""Run a job of steps that only add one, and wait for its result. Every step is repeatable."""

import asyncio
import itertools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from benchmarks.harness import FLOOR, POSTGRES, SQLITE, Side, Trial, contest
from benchmarks.peers.jobs import floor
from longrun import AsyncJobs, Kind, astep

MANY = 100


def add_one(number: int) -> int:
    return number + 1


async def async_add_one(number: int) -> int:
    return number + 1


async def _time(trial: Trial, step: Callable[[int], object], callers: int) -> None:
    await trial.time(step, callers, fewest=1 if callers == 1 else trial.size(2 * MANY, quick=4))


async def _time_on_threads(trial: Trial, run: Callable[[int], None], threads: int) -> None:
    if threads == 1:
        await _time(trial, run, 1)
    else:
        with ThreadPoolExecutor(threads) as pool:
            await _time(trial, partial(_awaited, pool, run), MANY)


async def _awaited(pool: ThreadPoolExecutor, run: Callable[[int], None], number: int) -> None:
    await asyncio.wrap_future(pool.submit(run, number))


async def with_longrun(steps: int, trial: Trial, callers: int = 1) -> None:
    kind = Kind("count", max_running=MANY, resumable=True)

    async def count(number: int) -> int:
        for it in range(steps):
            number = await astep(f"add {it}", async_add_one, number, repeatable=True)
        return number

    async def run(number: int) -> None:
        assert (await jobs.run(kind, count, number)).result == number + steps

    async with AsyncJobs(trial.store.url, resume={kind: count}) as jobs:
        await _time(trial, run, callers)


async def with_dbos(steps: int, trial: Trial, threads: int = 1, tasks: int = 0) -> None:
    """The workflow is called in place, with no queue. With `tasks`, it is async."""
    from dbos import DBOS  # Here, so that no other side's process holds it.

    DBOS(
        config={"name": "count", "system_database_url": trial.store.plain_url, "log_level": "ERROR"}
    )
    add, async_add = DBOS.step()(add_one), DBOS.step()(async_add_one)

    @DBOS.workflow()
    def count(number: int) -> int:
        for _ in range(steps):
            number = add(number)
        return number

    @DBOS.workflow()
    async def async_count(number: int) -> int:
        for _ in range(steps):
            number = await async_add(number)
        return number

    def run(number: int) -> None:
        assert count(number) == number + steps

    async def async_run(number: int) -> None:
        assert await async_count(number) == number + steps

    DBOS.launch()
    await (_time(trial, async_run, tasks) if tasks else _time_on_threads(trial, run, threads))
    DBOS.destroy()


async def with_absurd(steps: int, trial: Trial, threads: int = 1) -> None:
    """Each thread has a connection and a queue, and works off its own task, so nothing polls."""
    import psycopg
    from absurd_sdk import Absurd
    from absurdctl import BUNDLED_SCHEMA_SQL

    own, numbers = threading.local(), itertools.count()

    def count(number: int, context: Any) -> int:
        for it in range(steps):
            number = context.step(f"add {it}", partial(add_one, number))
        own.result = number  # Which saves the trip that would fetch it.
        return number

    def run(number: int) -> None:
        if not hasattr(own, "app"):
            own.app = apps[next(numbers)]
        own.app.spawn("count", number)
        own.app.work_batch()
        assert own.result == number + steps

    with psycopg.connect(trial.store.plain_url, autocommit=True) as connection:
        connection.execute(BUNDLED_SCHEMA_SQL)
    apps = [Absurd(trial.store.plain_url, f"queue_{it}") for it in range(threads)]
    for app in apps:
        app.create_queue()
        app.register_task("count")(count)
    await _time_on_threads(trial, run, threads)
    for app in apps:
        app.close()


def _one_at_a_time(steps: int, store: str) -> dict[str, Side]:
    sides: dict[str, Side] = {
        "longrun": partial(with_longrun, steps),
        "DBOS": partial(with_dbos, steps),
    }
    if store == POSTGRES:  # A job that ends at once need store no repeatable step.
        sides |= {"Absurd": partial(with_absurd, steps), FLOOR: floor}
    return sides


def _many_in_flight(steps: int, store: str) -> dict[str, Side]:
    sides: dict[str, Side] = {
        "longrun": partial(with_longrun, steps, callers=MANY),
        "DBOS, async": partial(with_dbos, steps, tasks=MANY),
    }
    for threads in (1, 8):
        name = "one after another" if threads == 1 else f"{threads} threads"
        sides[f"DBOS, {name}"] = partial(with_dbos, steps, threads=threads)
        if store == POSTGRES:
            sides[f"Absurd, {name}"] = partial(with_absurd, steps, threads=threads)
    return sides


ROWS = [
    row
    for store in (POSTGRES, SQLITE)
    for row in (
        contest("resumable job of one step", store, 3, _one_at_a_time(1, store)),
        contest("resumable job of twenty steps", store, 3, _one_at_a_time(20, store)),
        contest(
            f"resumable jobs of five steps, {MANY} in flight",
            store,
            8,
            _many_in_flight(5, store),
            "per second",
        ),
    )
]
