"""Run a job that only returns its argument, and wait for its result."""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import taskiq
from procrastinate.jobs import Status
from taskiq.serializers import ORJSONSerializer

from benchmarks.apps import queues
from benchmarks.floors.flows import run_job
from benchmarks.floors.ledgers import open_ledger
from benchmarks.harness import FLOOR, MEMORY, POSTGRES, REDIS, SQLITE, Side, Trial, contest, spawned
from longrun import AsyncJobs, Kind

MANY = 100


async def _time(trial: Trial, step: Callable[[int], object], callers: int, window: int) -> None:
    """Jobs are in flight through many `callers`, or one that keeps a `window` of them sent."""
    await trial.time(step, callers, fewest=1 if callers == window == 1 else 3 * MANY)


async def with_longrun(trial: Trial, callers: int = 1) -> None:
    kind = Kind("echo", max_running=MANY)

    async def run(number: int) -> None:
        assert (await jobs.run(kind, queues.async_echo, number)).result == number

    async with AsyncJobs(trial.store.url) as jobs:
        await _time(trial, run, callers, 1)


async def floor(trial: Trial, callers: int = 1) -> None:
    ledger = await open_ledger(trial.store, callers)

    async def run(number: int) -> None:
        assert await run_job(ledger, queues.async_echo, number) == number

    await _time(trial, run, callers, 1)


async def _taskiq(trial: Trial, task: Any, poll: float, callers: int, window: int) -> None:
    pending: deque[tuple[int, Any]] = deque()

    async def run(number: int) -> None:
        handle = await task.kiq(number)
        if window > 1:
            pending.append((number, handle))
            if len(pending) < window:
                return
            number, handle = pending.popleft()
        assert (await handle.wait_result(check_interval=poll)).return_value == number

    await _time(trial, run, callers, window)


async def with_taskiq(trial: Trial, in_place: bool, callers: int = 1) -> None:
    broker = taskiq.InMemoryBroker(max_stored_results=500, cast_types=False, await_inplace=in_place)
    task = broker.with_serializer(ORJSONSerializer()).register_task(queues.async_echo)
    await _taskiq(trial, task, 0, callers, 1)


async def with_taskiq_redis(trial: Trial, poll: float, callers: int = 1, window: int = 1) -> None:
    task = queues.taskiq_task(trial.store)
    with spawned(queues.taskiq_worker, trial.store):
        await (await task.kiq(0)).wait_result(check_interval=0.01, timeout=60)
        await _taskiq(trial, task, poll, callers, window)


async def procrastinate_in_process(trial: Trial, callers: int = 1) -> None:
    """It keeps no results, so the job hands its own to the caller, before its end is stored."""
    results: dict[int, asyncio.Future[int]] = {}

    async def echo(number: int) -> None:
        results.pop(number).set_result(number)

    async def run(number: int) -> None:
        result = results[number] = asyncio.Future()
        await task.defer_async(number=number)
        assert await result == number

    task = queues.procrastinate_task(trial.store, echo)
    async with task.blueprint.open_async() as app:
        await app.schema_manager.apply_schema_async()
        working = app.run_worker_async(concurrency=callers + 1, **queues.PROCRASTINATE_WORKER)
        worker = asyncio.create_task(working)
        await _time(trial, run, callers, 1)
        worker.cancel()
        await asyncio.wait([worker])


async def with_procrastinate(trial: Trial, window: int = 1) -> None:
    pending: deque[int] = deque()

    async def run(number: int) -> None:
        pending.append(await task.defer_async(number=number))
        if len(pending) == window:
            await until_done(pending.popleft())

    async def until_done(job: int) -> None:
        while (status := await app.job_manager.get_job_status_async(job)) is not Status.SUCCEEDED:
            assert status in (Status.TODO, Status.DOING), status

    task = queues.procrastinate_task(trial.store)
    async with task.blueprint.open_async() as app:
        await app.schema_manager.apply_schema_async()
        with spawned(queues.procrastinate_worker, trial.store, window):
            await until_done(await task.defer_async(number=0))  # The worker has started.
            await _time(trial, run, 1, window)


async def _blocking(trial: Trial, send: Callable[[int], Any], window: int, **waiting: Any) -> None:
    """Waits only for the oldest job, which wastes no poll."""
    pending: deque[tuple[int, Any]] = deque()

    def run(number: int) -> None:
        pending.append((number, send(number)))
        if len(pending) == window:
            argument, handle = pending.popleft()
            assert handle.get(timeout=60, **waiting) == argument

    send(0).get(timeout=60, **waiting)  # The worker has started.
    await _time(trial, run, 1, window)


async def with_huey(trial: Trial, window: int = 1) -> None:
    task, poll = queues.huey_task(trial.store), queues.HUEY_POLL
    with spawned(queues.huey_worker, trial.store):
        # Without `preserve`, reading a result deletes it, which costs one more commit.
        await _blocking(trial, task, window, blocking=True, max_delay=poll, preserve=True)


async def with_celery(trial: Trial, window: int = 1) -> None:
    with spawned(queues.celery_worker, trial.store):
        await _blocking(trial, queues.celery_task(trial.store).delay, window, interval=0.001)


_ONE_AT_A_TIME: dict[tuple[str, float], dict[str, Side]] = {
    (MEMORY, 2): {
        "taskiq, as a task": partial(with_taskiq, in_place=False),
        "taskiq, in place": partial(with_taskiq, in_place=True),
        FLOOR: floor,
    },
    (SQLITE, 2): {"huey": with_huey, FLOOR: floor},
    (REDIS, 5): {
        "taskiq-redis, no pause": partial(with_taskiq_redis, poll=0),
        "taskiq-redis, 0.1 ms polls": partial(with_taskiq_redis, poll=0.0001),
        "Celery": with_celery,
        FLOOR: floor,
    },
    (POSTGRES, 3): {
        "procrastinate, in process": procrastinate_in_process,
        "procrastinate, own worker": with_procrastinate,
    },
}
_BUSY_FLOOR = partial(floor, callers=MANY)
_MANY_IN_FLIGHT: dict[tuple[str, float], dict[str, Side]] = {
    (MEMORY, 2): {
        "taskiq, as a task": partial(with_taskiq, in_place=False, callers=MANY),
        # In place, each job has ended before the next is sent.
        "(taskiq, in place)": partial(with_taskiq, in_place=True, callers=MANY),
        FLOOR: _BUSY_FLOOR,
    },
    (SQLITE, 7): {"huey": partial(with_huey, window=MANY), FLOOR: _BUSY_FLOOR},
    (REDIS, 10): {
        "taskiq-redis, one caller": partial(with_taskiq_redis, poll=0, window=MANY),
        "taskiq-redis, 100 callers": partial(with_taskiq_redis, poll=0.02, callers=MANY),
        "Celery": partial(with_celery, window=MANY),
        FLOOR: _BUSY_FLOOR,
    },
    (POSTGRES, 8): {
        "procrastinate, in process": partial(procrastinate_in_process, callers=MANY),
        "procrastinate, own worker": partial(with_procrastinate, window=MANY),
        FLOOR: _BUSY_FLOOR,
    },
}
_BUSY: dict[str, Side] = {"longrun": partial(with_longrun, callers=MANY)}

ROWS = [
    contest("no-op job, one at a time", store, target, {"longrun": with_longrun, **peers})
    for (store, target), peers in _ONE_AT_A_TIME.items()
] + [
    contest(f"no-op jobs, {MANY} in flight", store, target, _BUSY | peers, "per second")
    for (store, target), peers in _MANY_IN_FLIGHT.items()
]
