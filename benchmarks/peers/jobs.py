"""Run a job that only returns its argument, and wait for its result."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import taskiq
from taskiq.serializers import ORJSONSerializer

from benchmarks import queues
from benchmarks.harness.bench import MEMORY, REDIS, SQLITE
from benchmarks.harness.checks import require
from benchmarks.harness.rows import Contest
from benchmarks.harness.timing import AsyncScript, Script, Side
from longrun import AsyncJobs, Kind

IN_FLIGHT = 100


async def with_longrun(store: str) -> AsyncScript:
    kind = Kind("echo")
    async with AsyncJobs(store) as jobs:

        async def run(number: int) -> None:
            job = await jobs.run(kind, queues.async_echo, number)
            require(job.result == number, "the job's argument as its result")

        yield run


def _taskiq_step(task: Any, poll: float, window: int) -> Callable[[int], Any]:
    pending: deque[tuple[int, Any]] = deque()

    async def run(number: int) -> None:
        sent = number, await task.kiq(number)
        if window > 1:
            pending.append(sent)
            if len(pending) < window:
                return
            sent = pending.popleft()
        result = await sent[1].wait_result(check_interval=poll)
        require(result.return_value == sent[0], "the job's argument as its result")

    return run


async def with_taskiq(store: str, in_place: bool) -> AsyncScript:
    broker = taskiq.InMemoryBroker(max_stored_results=500, cast_types=False, await_inplace=in_place)
    task = broker.with_serializer(ORJSONSerializer()).register_task(queues.async_echo)
    yield _taskiq_step(task, poll=0, window=1)


async def with_taskiq_redis(store: str, poll: float, window: int = 1) -> AsyncScript:
    task = queues.taskiq_task(store)
    with queues.worker("taskiq", store):
        await (await task.kiq(0)).wait_result(timeout=60)
        yield _taskiq_step(task, poll, window)


def _blocking_queue(
    send: Callable[[int], Any], fetch: Callable[[Any], object], window: int
) -> Script:
    """Keeps `window` jobs in flight and waits only for the oldest, which wastes no poll."""
    pending: deque[tuple[int, Any]] = deque()

    def run(number: int) -> None:
        pending.append((number, send(number)))
        if len(pending) == window:
            argument, handle = pending.popleft()
            require(fetch(handle) == argument, "the job's argument as its result")

    fetch(send(0))  # The worker has started.
    yield run


def with_huey(store: str, window: int) -> Script:
    def fetch(handle: Any) -> object:
        # Without `preserve`, reading a result deletes it, which costs one more commit.
        return handle.get(blocking=True, timeout=60, max_delay=queues.HUEY_POLL, preserve=True)

    task = queues.huey_task(store)
    with queues.worker("huey", store):
        yield from _blocking_queue(task, fetch, window)


def with_celery(store: str, window: int) -> Script:
    task = queues.celery_task(store)
    with queues.worker("celery", store):
        yield from _blocking_queue(task.delay, lambda it: it.get(60, interval=0.001), window)


def _busy(name: str, script: Callable[..., Any], callers: int = 1, **settings: object) -> Side:
    return Side(name, partial(script, **settings), callers, fewest_steps=3 * IN_FLIGHT)


_ONE_AT_A_TIME = {
    (MEMORY, 2): [
        Side("taskiq, as a task", partial(with_taskiq, in_place=False)),
        Side("taskiq, in place", partial(with_taskiq, in_place=True)),
    ],
    (SQLITE, 2): [Side("huey", partial(with_huey, window=1))],
    (REDIS, 3): [
        Side("taskiq-redis, no pause", partial(with_taskiq_redis, poll=0)),
        Side("taskiq-redis, 0.1 ms polls", partial(with_taskiq_redis, poll=0.0001)),
        Side("Celery", partial(with_celery, window=1)),
    ],
}
_MANY_IN_FLIGHT = {
    (MEMORY, 2): [
        _busy("taskiq, as a task", with_taskiq, IN_FLIGHT, in_place=False),
    ],
    (SQLITE, 4): [_busy("huey", with_huey, window=IN_FLIGHT)],
    (REDIS, 5): [
        _busy("taskiq-redis, one caller", with_taskiq_redis, poll=0, window=IN_FLIGHT),
        _busy("taskiq-redis, 100 callers", with_taskiq_redis, IN_FLIGHT, poll=0.02),
        _busy("Celery", with_celery, window=IN_FLIGHT),
    ],
}
# In place, each job has ended before the next is sent.
_NONE_IN_FLIGHT = _busy("taskiq, in place", with_taskiq, IN_FLIGHT, in_place=True)

ROWS = [
    *(
        Contest("no-op job, one at a time", store, target, Side("longrun", with_longrun), peers)
        for (store, target), peers in _ONE_AT_A_TIME.items()
    ),
    *(
        Contest(
            f"no-op jobs, {IN_FLIGHT} in flight",
            store,
            target,
            _busy("longrun", with_longrun, IN_FLIGHT),
            peers,
            [_NONE_IN_FLIGHT] if store == MEMORY else [],
            as_rate=True,
        )
        for (store, target), peers in _MANY_IN_FLIGHT.items()
    ),
]
