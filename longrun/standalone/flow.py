"""Function calls as jobs: the one flow behind `Jobs` and `AsyncJobs`."""

import os
from collections.abc import Callable
from typing import Any

from longrun.core import checks
from longrun.core.caller import identifier
from longrun.core.canonical_json import canonical_json
from longrun.core.checks import Duration
from longrun.core.claim import Claim, parse_job_id
from longrun.core.errors import ConfigError, InvalidKey, JobNotFound
from longrun.core.idempotency import KEY_RULE, fingerprint_of, parse_key
from longrun.core.policy import Kind
from longrun.core.stored_job import Snapshot
from longrun.engine.engine import Engine
from longrun.engine.job_view import Job, encode_json
from longrun.engine.run import Run
from longrun.runtime.base import Runtime
from longrun.runtime.process import THIS_PROCESS
from longrun.standalone.call import Call, is_async
from longrun.standalone.resuming import Arguments, CallStation, Functions

_PAGE = 500


class CallFlow:
    def __init__(self, engine: Engine, functions: Functions) -> None:
        self._engine = engine
        self._waits = engine.clock.waits
        self._functions = functions
        self._station: CallStation | None = None

    def serve(self, runtime: Runtime) -> None:
        """From now on, take up the jobs that other processes leave."""
        if self._functions.kinds and self._engine.is_open:
            if self._station is None or self._station.runtime.closed:
                self._station = CallStation(self._engine, self._functions, runtime)
            self._engine.scout.add(self._station)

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
        if not runtime.suspends and is_async(function):
            raise ConfigError("Jobs runs plain functions: use AsyncJobs for an async one")
        if kwargs and key is None and "idempotency_key" in kwargs:
            raise ConfigError(
                "a job's idempotency key is key=...; to give the function an idempotency_key "
                "without one, bind it with functools.partial"
            )
        engine, account = self._engine, identifier("account", account)
        key, digest = ("", "") if key is None else _bind(key, kind, args, kwargs)
        brief = Arguments.of(args, kwargs) if kind.resumable else None
        if brief is not None or kind.on_end is not None:
            self._functions.admit(kind, function)
        if self._functions.kinds:
            self.serve(runtime)
        while True:  # Again only if the job that it joined was withdrawn before it started.
            claim = Claim(
                os.urandom(16).hex(), account, kind.name, "", "", key, digest, digest, "",
                *kind.terms, THIS_PROCESS.origin,
            )  # fmt: skip
            work = brief.call(engine, function) if brief else Call(engine, function, args, kwargs)
            found = await engine.submit(runtime, claim, kind, work, (), None, brief)
            if isinstance(found, Run):
                if not await found.ends_at_once():
                    await engine.wait_for_run(found, deadline)
                if not (found.has_left and engine.is_open):
                    return Job(found.snapshot())
                found = found.snapshot()
            if job := await self._whole(runtime, found, deadline):
                return job

    async def get(
        self, runtime: Runtime, job_id: str, account: object, wait: Duration, cancel: bool = False
    ) -> Job:
        deadline = self._waits.now() + checks.seconds("wait", wait, may_be_zero=True)
        if not isinstance(job_id, str):
            raise ConfigError(f"job_id must be text, such as job.id, not a {type(job_id).__name__}")
        account, wanted = identifier("account", account), parse_job_id(job_id)
        self.serve(runtime)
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
        return None if job is None else Job(await self._engine.with_whole_body(runtime, job))


def _bind(key: object, kind: Kind, args: object, kwargs: object) -> tuple[str, str]:
    """A key, and the fingerprint of the call that it stands for."""
    if not isinstance(key, str):
        raise InvalidKey(f"key must be text, {KEY_RULE}, not a {type(key).__name__}")
    try:
        call = encode_json([kind.name, args, kwargs]).encode()
    except (TypeError, ValueError) as error:
        raise ConfigError(f"with a key, a job's arguments must be JSON values: {error}") from None
    return parse_key(key), fingerprint_of(canonical_json(call))
