"""Gives each job thread pools of its own.

Sync handlers share two small pools for each event loop: anyio's or trio's 40 threads (Starlette,
FastAPI), and asyncio's default executor (Litestar, `asyncio.to_thread`). Slow jobs would fill them,
and a job would queue behind ordinary requests. Neither pool has a hook, so their methods are
wrapped. Outside a job they behave as before.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import anyio.to_thread

from longrun.runtime.base import Runtime
from longrun.runtime.on_asyncio import AsyncioRuntime

_OWN_THREADS: ContextVar["JobThreads | None"] = ContextVar("longrun_threads", default=None)
_diverted: WeakSet[Runtime] = WeakSet()


class JobThreads:
    """The pools of the calling task's job. Each is made when it is first used."""

    __slots__ = ("executor", "is_open", "limiter")

    def __init__(self, runtime: Runtime) -> None:
        if runtime not in _diverted:
            _diverted.add(runtime)
            _divert_pools(runtime)
        self.executor: Executor | None = None
        self.limiter: Any = None
        self.is_open = True
        _OWN_THREADS.set(self)

    def close(self) -> None:
        """Tasks that the handler left behind use the shared pools from here on."""
        self.is_open = False
        if self.executor is not None:
            self.executor.shutdown(wait=False)


def _divert_pools(runtime: Runtime) -> None:
    if isinstance(runtime, AsyncioRuntime):
        _divert_executor(runtime.loop)
        _divert_limiter(anyio.to_thread.current_default_thread_limiter())
    else:
        import trio

        _divert_limiter(trio.to_thread.current_default_thread_limiter())


def _divert_executor(loop: asyncio.AbstractEventLoop) -> None:
    run_shared = loop.run_in_executor

    def run_in_executor(executor: Executor | None, func: Any, *args: Any) -> Any:
        if executor is None and (own := _OWN_THREADS.get()) and own.is_open:
            executor = own.executor = own.executor or ThreadPoolExecutor(None, "longrun")
        return run_shared(executor, func, *args)

    _override(loop, run_in_executor)


def _divert_limiter(shared: Any) -> None:
    new_limiter = type(shared)
    acquire_shared, release_shared = shared.acquire_on_behalf_of, shared.release_on_behalf_of
    lenders: dict[object, Any] = {}  # A token may be given back from outside the job's context.

    async def acquire_on_behalf_of(borrower: object) -> None:
        if (own := _OWN_THREADS.get()) and own.is_open:
            own.limiter = own.limiter or new_limiter(shared.total_tokens)
            await own.limiter.acquire_on_behalf_of(borrower)
            lenders[borrower] = own.limiter
        else:
            await acquire_shared(borrower)

    def release_on_behalf_of(borrower: object) -> None:
        if borrower in lenders:
            lenders.pop(borrower).release_on_behalf_of(borrower)
        else:
            release_shared(borrower)

    _override(shared, acquire_on_behalf_of)
    _override(shared, release_on_behalf_of)


def _override(target: object, method: Callable[..., object]) -> None:
    """Replace a method of one object, which may have `__slots__`."""
    if hasattr(target, "__dict__"):
        setattr(target, method.__name__, method)
    else:
        members = {"__slots__": (), method.__name__: staticmethod(method)}
        target.__class__ = type(type(target).__name__, (type(target),), members)
