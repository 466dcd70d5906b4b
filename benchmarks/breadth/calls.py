"""Each call of `Jobs`, `Limiter` and their async twins."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from benchmarks.apps import desk
from benchmarks.breadth.sizes import KEPT, LINEAR, at_sizes
from benchmarks.harness.bench import STORES
from benchmarks.harness.checks import require
from benchmarks.harness.either import settled
from benchmarks.harness.rows import FLAT
from benchmarks.harness.timing import AsyncScript
from benchmarks.workload import RATE, require_counted
from longrun import AsyncJobs, AsyncLimiter, Job, Jobs, Kind, Limit, Limiter, Status, progress

_KIND = Kind("report", cancellable=True)
_REPORTS = 1000


def _text(length: int) -> str:
    return "x" * length


def _report_often() -> None:
    for done in range(1, _REPORTS + 1):
        progress(done, _REPORTS)


class JobCalls:
    """An account that keeps `size` jobs. Each public method is one step of a row."""

    def __init__(self, store: str, size: int, service: type[Jobs | AsyncJobs]) -> None:
        self._jobs: Any = service(store, max_finished=size)
        self._size = size
        self._kept: list[str] = []
        self._is_async = service is AsyncJobs

    async def fill(self) -> None:
        self._kept = [(await self._run(f"filled-{it:08}")).id for it in range(self._size)]

    async def run(self, number: int) -> None:
        await self._run(None)

    async def run_keyed(self, number: int) -> None:
        await self._run(f"new-{number:08}")

    async def run_again(self, number: int) -> None:
        job = await self._run(f"filled-{number % self._size:08}")
        require(job.id == self._kept[number % self._size], "the first job again")

    async def get(self, number: int) -> None:
        job = await settled(self._jobs.get(self._kept[number % self._size]))
        require(len(job.result) == 2 * self._size, "the job's result")

    async def list_all(self, number: int) -> None:
        require(len(await settled(self._jobs.list())) == self._size, "every kept job")

    async def accounts(self, number: int) -> None:
        require(await settled(self._jobs.accounts()) == ["default"], "the one account")

    async def cancel(self, number: int) -> None:
        work = desk.endless if self._is_async else desk.blocking_endless
        job = await settled(self._jobs.run(_KIND, work, wait=0))
        job = await settled(self._jobs.cancel(job.id, wait=10))
        require(job.status == Status.CANCELLED, "a cancelled job", job)

    async def report(self, number: int) -> None:
        job = await settled(self._jobs.run(_KIND, _report_often))
        require(job.progress.done == _REPORTS, "the last report", job.progress)

    async def _run(self, key: str | None) -> Job:
        work = _async_text if self._is_async else _text
        job: Job = await settled(self._jobs.run(_KIND, work, 2 * self._size, key=key))
        require(len(job.result) == 2 * self._size, "the job's result")
        return job


async def _async_text(length: int) -> str:
    return _text(length)


async def job_calls(
    store: str,
    size: int,
    service: type[Jobs | AsyncJobs],
    step: Callable[[JobCalls, int], Awaitable[None]],
) -> AsyncScript:
    calls = JobCalls(store, size, service)
    await calls.fill()
    yield partial(step, calls)


async def limiter_calls(
    store: str, size: int, service: type[Limiter | AsyncLimiter], method: str
) -> AsyncScript:
    take = partial(getattr(service(store), method), Limit(RATE))
    for number in range(size):
        await settled(take(f"caller-{number}"))
    steps = yield lambda number: settled(take(f"caller-{number % size}"))
    require_counted(len(range(0, steps, size)) + 2, (await settled(take("caller-0"))).remaining)


_JOB_CALLS = {
    "run": (JobCalls.run, FLAT),
    "run with a new key": (JobCalls.run_keyed, FLAT),
    "run with a used key": (JobCalls.run_again, FLAT),
    "get": (JobCalls.get, FLAT),
    "list": (JobCalls.list_all, LINEAR),
    "accounts": (JobCalls.accounts, LINEAR),
    "run and cancel": (JobCalls.cancel, FLAT),
    f"run with {_REPORTS:,} calls of progress": (JobCalls.report, FLAT),
}

ROWS = [
    *(
        at_sizes(
            f"{service.__name__}.{method}",
            store,
            partial(limiter_calls, service=service, method=method),
            (100, 1000),
            "{:,} callers".format,
        )
        for method in ("hit", "acquire")
        for service in (Limiter, AsyncLimiter)
        for store in STORES
    ),
    *(
        at_sizes(
            f"{service.__name__}.{name}",
            store,
            partial(job_calls, service=service, step=step),
            KEPT,
            "{} jobs".format,
            most,
        )
        for name, (step, most) in _JOB_CALLS.items()
        for service in (Jobs, AsyncJobs)
        for store in STORES
    ),
]
