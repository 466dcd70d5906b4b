"""`Jobs` and `AsyncJobs`: the same flow, on threads or on an event loop."""

import builtins
from collections.abc import Callable
from typing import Any, Self, Unpack

from longrun.core.checks import Duration
from longrun.core.policy import Kind
from longrun.engine.engine import Engine
from longrun.engine.inspecting.records import JobRecord, JobSummary
from longrun.engine.job_view import Job
from longrun.engine.settings import JobSettings, Settings
from longrun.runtime.loops import current_runtime
from longrun.runtime.threads import THREADS, run_blocking
from longrun.standalone.flow import CallFlow
from longrun.standalone.inspecting import Filters, on_one_job, search
from longrun.standalone.resuming import Functions, Resume
from longrun.stores.protocol import Store

Account = str | int


class JobService:
    def __init__(
        self, store: str | Store, *, resume: Resume | None = None, **settings: Unpack[JobSettings]
    ) -> None:
        """`resume` names the function of each resumable kind. From `with` or its first call on,
        this process takes up such jobs of others."""
        self._use(Engine(store, Settings(**settings)), resume)

    def _use(self, engine: Engine, resume: Resume | None = None) -> None:
        self._engine = engine
        self._flow = CallFlow(engine, Functions(resume, may_be_async=isinstance(self, AsyncJobs)))


class Jobs(JobService):
    """Runs functions as jobs, each on a thread of its own, under the same rules as HTTP."""

    def run(
        self,
        kind: Kind,
        function: Callable[..., Any],
        /,
        *args: Any,
        account: Account = "default",
        key: str | None = None,
        wait: Duration = 75,
        **kwargs: Any,
    ) -> Job:
        """Start `function(*args, **kwargs)`, and return the job when it ends or after `wait`.

        With a `key`, a repeat of the same kind and arguments returns the first job instead.

        Raises:
            KeyReused: The key was first used with another kind or other arguments.
            CapacityBusy: The account or the process runs all the jobs that it may.
            StoreUnavailable: The store did not answer, and nothing was started.
        """
        return run_blocking(
            self._flow.run(THREADS, kind, function, args, kwargs, account, key, wait)
        )

    def get(self, job_id: str, *, account: Account = "default", wait: Duration = 0) -> Job:
        """Return a job when it has ended or after `wait`, or raise `JobNotFound`."""
        return run_blocking(self._flow.get(THREADS, job_id, account, wait))

    def cancel(self, job_id: str, *, account: Account = "default", wait: Duration = 0) -> Job:
        """Ask a job to stop and then `get` it, or raise `JobNotCancellable`."""
        return run_blocking(self._flow.get(THREADS, job_id, account, wait, cancel=True))

    def list(self, *, account: Account = "default") -> builtins.list[Job]:
        """The account's running and kept jobs, newest first, without their results."""
        return run_blocking(self._flow.list_jobs(THREADS, account))

    def search(
        self, *, limit: int | None = 100, **filters: Unpack[Filters]
    ) -> builtins.list[JobSummary]:
        """The running and kept jobs of all accounts, newest first. A `key` finds expired ones too.

        Like `inspect` and `abandon`, this is for operators: it asks for no account.
        """
        return run_blocking(search(self._engine, THREADS, filters, limit))

    def inspect(self, job_id: str, *, account: Account | None = None) -> JobRecord:
        """All that is known of a job, with its steps and its traceback, or raise `JobNotFound`."""
        return run_blocking(on_one_job(self._engine.inspector.inspect, THREADS, job_id, account))

    def abandon(self, job_id: str, *, account: Account | None = None) -> JobRecord:
        """End a running job as interrupted for good, free its slots now, and `inspect` it."""
        return run_blocking(on_one_job(self._engine.inspector.abandon, THREADS, job_id, account))

    def accounts(self) -> builtins.list[str]:
        """The accounts that have running or kept jobs. This looks through the whole store."""
        return run_blocking(self._engine.accounts(THREADS))

    def namespaces(self) -> builtins.list[str]:
        """All the store's namespaces that remember a job, this one's or not."""
        return run_blocking(self._engine.namespaces(THREADS))

    def close(self) -> None:
        """Give running jobs `drain` seconds, and hand over or interrupt the rest."""
        run_blocking(self._engine.close(THREADS))

    def __enter__(self) -> Self:
        run_blocking(self._engine.open(THREADS))
        self._flow.serve(THREADS)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncJobs(JobService):
    """`Jobs` for asyncio and trio. An async function runs as a task, a plain one on a thread."""

    async def run(
        self,
        kind: Kind,
        function: Callable[..., Any],
        /,
        *args: Any,
        account: Account = "default",
        key: str | None = None,
        wait: Duration = 75,
        **kwargs: Any,
    ) -> Job:
        """See `Jobs.run`."""
        return await self._flow.run(
            current_runtime(), kind, function, args, kwargs, account, key, wait
        )

    async def get(self, job_id: str, *, account: Account = "default", wait: Duration = 0) -> Job:
        """See `Jobs.get`."""
        return await self._flow.get(current_runtime(), job_id, account, wait)

    async def cancel(self, job_id: str, *, account: Account = "default", wait: Duration = 0) -> Job:
        """See `Jobs.cancel`."""
        return await self._flow.get(current_runtime(), job_id, account, wait, cancel=True)

    async def list(self, *, account: Account = "default") -> builtins.list[Job]:
        """See `Jobs.list`."""
        return await self._flow.list_jobs(current_runtime(), account)

    async def search(
        self, *, limit: int | None = 100, **filters: Unpack[Filters]
    ) -> builtins.list[JobSummary]:
        """See `Jobs.search`."""
        return await search(self._engine, current_runtime(), filters, limit)

    async def inspect(self, job_id: str, *, account: Account | None = None) -> JobRecord:
        """See `Jobs.inspect`."""
        return await on_one_job(self._engine.inspector.inspect, current_runtime(), job_id, account)

    async def abandon(self, job_id: str, *, account: Account | None = None) -> JobRecord:
        """See `Jobs.abandon`."""
        return await on_one_job(self._engine.inspector.abandon, current_runtime(), job_id, account)

    async def accounts(self) -> builtins.list[str]:
        """See `Jobs.accounts`."""
        return await self._engine.accounts(current_runtime())

    async def namespaces(self) -> builtins.list[str]:
        """See `Jobs.namespaces`."""
        return await self._engine.namespaces(current_runtime())

    async def aclose(self) -> None:
        """See `Jobs.close`."""
        await self._engine.close(current_runtime())

    close = aclose

    async def __aenter__(self) -> Self:
        await self._engine.open(current_runtime())
        self._flow.serve(current_runtime())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
