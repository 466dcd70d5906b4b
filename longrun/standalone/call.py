"""A function's call, as the work of a job."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType
from typing import Any

from msgspec import Struct

from longrun.core.outcome import Outcome
from longrun.engine.engine import Engine
from longrun.engine.job_view import failure_of, success_of
from longrun.engine.run import Run


class Call(Struct):
    _engine: Engine
    _function: Callable[..., Any]
    _args: Sequence[object]
    _kwargs: dict[str, object]
    _is_awaiting: bool = False

    async def do(self, run: Run) -> None:
        if is_awaitable := is_async(self._function):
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


def is_async(function: Callable[..., Any]) -> bool:
    if function.__class__ is FunctionType:
        return bool(function.__code__.co_flags & inspect.CO_COROUTINE)
    return inspect.iscoroutinefunction(function)
