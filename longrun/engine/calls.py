"""Function calls as jobs: the one flow behind `Jobs` and `AsyncJobs`."""

import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from longrun.core import checks
from longrun.core.caller import identifier
from longrun.core.canonical_json import canonical_json
from longrun.core.checks import Duration
from longrun.core.errors import (
    ConfigError,
    InvalidKey,
    JobNotFound,
)
from longrun.core.idempotency import KEY_RULE, fingerprint_of, parse_key
from longrun.core.job_state import RUNNING
from longrun.core.policy import Kind
from longrun.core.record import Record, parse_job_id
from longrun.engine.engine import Engine, new_job
from longrun.engine.job import Job, answer_of, encode_json, failure_of
from longrun.engine.run import Run
from longrun.runtime.base import Runtime

_PAGE = 500


class Calls:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._now = engine.clock.waits.now

    async def run(
        self,
        runtime: Runtime,
        kind: Kind,
        function: Callable[..., Any],
        args: tuple[object, ...],
        kwargs: dict[str, object],
        account: object,
        key: str | None,
        wait: Duration,
    ) -> Job:
        deadline = self._now() + checks.seconds("wait", wait, may_be_zero=True)
        if not isinstance(kind, Kind):
            raise ConfigError(f"kind must be a Kind, such as Kind('report'), not {kind!r}")
        if not callable(function):
            raise ConfigError(
                f"pass the function and then its arguments, not a {type(function).__name__}"
            )
        if not runtime.suspends and _is_async(function):
            raise ConfigError("Jobs runs plain functions: use AsyncJobs for an async one")
        if kwargs and key is None and "idempotency_key" in kwargs:
            raise ConfigError(
                "a job's idempotency key is key=...; to give the function an idempotency_key "
                "without one, bind it with functools.partial"
            )
        account = identifier("account", account)
        key, fingerprint = ("", "") if key is None else _bind(key, kind, args, kwargs)
        work = partial(self._call, function, args, kwargs)
        engine = self._engine
        while True:
            job = new_job(kind, account, key, fingerprint)
            found = await engine.submit(runtime, job, kind, work)
            if isinstance(found, Run):
                return Job(await engine.waiter.for_new_job(runtime, found, deadline, 0.0))
            if found.state is not RUNNING:
                return Job(found)
            if ended := await engine.waiter.for_job(runtime, found, deadline):
                return Job(ended)
            # The job that it joined was withdrawn before it started, so the key is free again.

    async def get(
        self, runtime: Runtime, job_id: str, account: object, wait: Duration, cancel: bool = False
    ) -> Job:
        deadline = self._now() + checks.seconds("wait", wait, may_be_zero=True)
        if not isinstance(job_id, str):
            raise ConfigError(f"job_id must be text, such as job.id, not a {type(job_id).__name__}")
        account, job = identifier("account", account), None
        if wanted := parse_job_id(job_id):
            job = await self._engine.fetch(runtime, account, wanted, deadline, cancel)
        if job is None:
            raise JobNotFound(f"The account {account!r} has no job {job_id[:64]!r}.")
        return Job(job)

    async def list_jobs(self, runtime: Runtime, account: object) -> list[Job]:
        account = identifier("account", account)
        jobs: list[Record] = []
        while True:
            before = jobs[-1].position if jobs else None
            page = await self._engine.session.list_jobs(runtime, account, None, before, _PAGE)
            jobs += page
            if len(page) < _PAGE:
                return [Job(self._engine.waiter.freshen(job)) for job in jobs]

    async def _call(
        self,
        function: Callable[..., Any],
        args: tuple[object, ...],
        kwargs: dict[str, object],
        run: Run,
    ) -> None:
        try:
            if _is_async(function):
                result = await function(*args, **kwargs)
            else:
                run.is_async = False  # So a stop waits for `progress()`, and cancels nothing.
                result = await run.runtime.call(partial(function, *args, **kwargs))
                if inspect.isawaitable(result) and run.runtime.suspends:
                    run.is_async = True
                    result = await result
            answer = answer_of(result)
        except Exception as error:
            run.failure = failure_of(error)
            raise
        await self._engine.runner.answer(run, answer)


def _is_async(function: Callable[..., Any]) -> bool:
    if function.__class__ is FunctionType:
        return bool(function.__code__.co_flags & inspect.CO_COROUTINE)
    return inspect.iscoroutinefunction(function)


def _bind(key: object, kind: Kind, args: object, kwargs: object) -> tuple[str, str]:
    """A key, and the fingerprint of the call that it stands for."""
    if not isinstance(key, str):
        raise InvalidKey(f"key must be text, {KEY_RULE}, not a {type(key).__name__}")
    try:
        call = encode_json([kind.name, args, kwargs]).encode()
    except (TypeError, ValueError) as error:
        raise ConfigError(f"with a key, a job's arguments must be JSON values: {error}") from None
    return parse_key(key), fingerprint_of(canonical_json(call))
