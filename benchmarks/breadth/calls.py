"""Each call of `Jobs`, `Limiter` and their async twins."""

from functools import partial
from typing import Any

from benchmarks.apps import desk
from benchmarks.apps.workload import RATE, assert_counted
from benchmarks.harness import FLAT, LINEAR, STORES, Trial, scaling, settled
from longrun import AsyncJobs, AsyncLimiter, Jobs, Kind, Limit, Limiter, Status, progress

# An account's kept jobs. Each one's answer has twice as many bytes.
KEPT = (50, 500)

_KIND = Kind("report", cancellable=True)


def _text(length: int) -> str:
    return "x" * length


async def _async_text(length: int) -> str:
    return _text(length)


def _report_often() -> None:
    for done in range(1, 1001):
        progress(done, 1000)


async def job_calls(service: Any, call: str, trial: Trial, size: int) -> None:
    """One of the `_JOB_CALLS`, in an account that keeps `size` jobs."""
    jobs, is_async = service(trial.store.url, max_finished=size), service is AsyncJobs
    text, endless = (_async_text, desk.endless) if is_async else (_text, desk.blocking_endless)

    async def run(key: str | None = None) -> object:
        job = await settled(jobs.run(_KIND, text, 2 * size, key=key))
        assert len(job.result) == 2 * size
        return job.id

    async def step(number: int) -> None:
        match call:
            case "get":
                assert len((await settled(jobs.get(kept[number % size]))).result) == 2 * size
            case "run":
                await run()
            case "run with a new key":
                await run(f"new-{number:08}")
            case "run with a used key":
                assert await run(f"filled-{number % size:08}") == kept[number % size]
            case "list":
                assert len(await settled(jobs.list())) == size
            case "accounts":
                assert await settled(jobs.accounts()) == ["default"]
            case "run and cancel":
                job = await settled(jobs.run(_KIND, endless, wait=0))
                assert (await settled(jobs.cancel(job.id, wait=10))).status == Status.CANCELLED
            case _:
                assert (await settled(jobs.run(_KIND, _report_often))).progress.done == 1000

    kept = [await run(f"filled-{number:08}") for number in range(size)]
    await trial.time(step)


async def limiter_calls(service: Any, call: str, trial: Trial, size: int) -> None:
    take = partial(getattr(service(trial.store.url), call), Limit(RATE))
    for number in range(size):
        await settled(take(f"caller-{number}"))
    steps = await trial.time(lambda number: take(f"caller-{number % size}"))
    assert_counted(len(range(0, steps, size)) + 2, (await settled(take("caller-0"))).remaining)


_JOB_CALLS = dict.fromkeys(["run", "run with a new key", "run with a used key", "get"], FLAT)
_JOB_CALLS |= {"list": LINEAR, "accounts": LINEAR, "run and cancel": FLAT}
_JOB_CALLS |= {"run with 1,000 calls of progress": FLAT}

ROWS = [
    scaling(
        f"{it.__name__}.{call}", store, partial(limiter_calls, it, call), (100, 1000), "callers"
    )
    for call in ("hit", "acquire")
    for it in (Limiter, AsyncLimiter)
    for store in STORES
] + [
    scaling(f"{it.__name__}.{call}", store, partial(job_calls, it, call), KEPT, "jobs", most)
    for call, most in _JOB_CALLS.items()
    for it in (Jobs, AsyncJobs)
    for store in STORES
]
