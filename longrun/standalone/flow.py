"""Function calls as jobs: the one flow behind `Jobs` and `AsyncJobs`."""

import inspect
import os
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longrun.core import checks
from longrun.core.caller import identifier
from longrun.core.canonical_json import canonical_json
from longrun.core.checks import Duration
from longrun.core.claim import Claim, parse_job_id
from longrun.core.errors import AnswerGone, ConfigError, InvalidKey, JobNotFound
from longrun.core.idempotency import KEY_RULE, fingerprint_of, parse_key
from longrun.core.job_state import EXPIRED
from longrun.core.outcome import PIECE_BYTES, InBlob, Outcome
from longrun.core.policy import Kind
from longrun.core.stored_job import Snapshot
from longrun.engine.engine import Engine
from longrun.engine.run import Run
from longrun.runtime.base import Runtime
from longrun.standalone.job_view import Job, encode_json, failure_of, success_of

_PAGE = 500


class _Call(Struct):
    """The `Work` of calling a function."""

    _engine: Engine
    _function: Callable[..., Any]
    _args: tuple[object, ...]
    _kwargs: dict[str, object]
    _is_awaiting: bool = False

    async def do(self, run: Run) -> None:
        if is_awaitable := _is_async(self._function):
            result = self._function(*self._args, **self._kwargs)
        else:
            result = await run.runtime.call(partial(self._function, *self._args, **self._kwargs))
            is_awaitable = run.runtime.suspends and inspect.isawaitable(result)
        if is_awaitable:
            self._is_awaiting = True
            result = await result
        await self._engine.end(run.runtime, run, success_of(result))

    def outcome_of(self, error: BaseException) -> Outcome:
        return failure_of(error)

    def context(self) -> None:
        pass

    def settle_in(self) -> None:
        pass

    def interrupt(self, run: Run) -> bool:
        if self._is_awaiting:
            run.cancel_task()
        return self._is_awaiting


class CallFlow:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._waits = engine.clock.waits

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
        deadline = self._waits.now() + checks.seconds("wait", wait, may_be_zero=True)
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
        engine, account = self._engine, identifier("account", account)
        key, digest = ("", "") if key is None else _bind(key, kind, args, kwargs)
        while True:  # Again only if the job that it joined was withdrawn before it started.
            claim = Claim(
                os.urandom(16).hex(), account, kind.name, "", "", key, digest, digest, "",
                kind.cancellable, kind.keep, kind.remember,
            )  # fmt: skip
            found = await engine.submit(runtime, claim, kind, _Call(engine, function, args, kwargs))
            if isinstance(found, Run):
                if not await found.ends_at_once():
                    await engine.wait_for_run(found, deadline)
                return Job(found.snapshot())
            if job := await self._whole(runtime, found, deadline):
                return job

    async def get(
        self, runtime: Runtime, job_id: str, account: object, wait: Duration, cancel: bool = False
    ) -> Job:
        deadline = self._waits.now() + checks.seconds("wait", wait, may_be_zero=True)
        if not isinstance(job_id, str):
            raise ConfigError(f"job_id must be text, such as job.id, not a {type(job_id).__name__}")
        account, wanted = identifier("account", account), parse_job_id(job_id)
        if wanted and (found := await self._engine.read(runtime, account, wanted)):
            if cancel:
                await self._engine.cancel(runtime, found)
            if job := await self._whole(runtime, found, deadline):
                return job
        raise JobNotFound(f"The account {account!r} has no job {job_id[:64]!r}.")

    async def list_jobs(self, runtime: Runtime, account: object) -> list[Job]:
        account, jobs, before = identifier("account", account), list[Job](), None
        while True:
            page, before = await self._engine.list_jobs(runtime, account, None, before, _PAGE)
            jobs += map(Job, page)
            if before is None:
                return jobs

    async def _whole(self, runtime: Runtime, found: Snapshot, deadline: float) -> Job | None:
        """Wait for a job, and fetch all its answer now, since `Job.result` cannot wait."""
        job = await self._engine.wait_for_job(runtime, found, (self._waits, deadline))
        if job is None or job.answer is None or not isinstance(job.answer.body, InBlob):
            return None if job is None else Job(job)
        offsets = range(0, len(job.answer.body), PIECE_BYTES)
        try:
            body = b"".join([await self._engine.read_body(runtime, job, at) for at in offsets])
        except AnswerGone:
            return Job(replace(job, state=EXPIRED, answer=None))
        return Job(replace(job, answer=replace(job.answer, body=body)))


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
