"""`step` and `astep`."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from longrun.core.errors import ConfigError, JobCancelled
from longrun.core.job_state import INTERRUPTED
from longrun.engine.resuming.history import Record
from longrun.engine.resuming.journal import Journal, result_of
from longrun.engine.run import CURRENT_RUN
from longrun.runtime.base import Runtime
from longrun.runtime.databases import open_transaction, then_closing_connections
from longrun.runtime.loops import current_runtime
from longrun.runtime.threads import THREADS, run_blocking

_LONGEST_NAME = 500
_INSIDE: ContextVar[Journal | None] = ContextVar("longrun_step", default=None)


def step(
    name: str, function: Callable[..., Any], /, *args: Any, repeatable: bool = False, **kwargs: Any
) -> Any:
    """Call `function(*args, **kwargs)` and store its result, which a later attempt gets instead.

    Outside a resumable job it only calls the function.

    Args:
        name: Used once in a job. A later attempt finds the result by it.
        repeatable: Whether it may run again if it was cut off. If not, the job ends as interrupted.

    Raises:
        StepFailed: It raised in an earlier attempt, or its result is no JSON value or bytes.
        JobCancelled: The job must stop, or goes on in another worker.
    """
    journal = _journal_for(name, function)
    if inspect.iscoroutinefunction(function):
        raise ConfigError(f"the step {name!r} has an async function: use await astep(...)")
    if journal is None:
        return function(*args, **kwargs)
    call = partial(function, *args, **kwargs)
    return run_blocking(_take(THREADS, journal, name, call, repeatable))


async def astep(
    name: str, function: Callable[..., Any], /, *args: Any, repeatable: bool = False, **kwargs: Any
) -> Any:
    """`step` for async code. An async function is awaited, and a plain one runs on a thread."""
    journal, call = _journal_for(name, function), partial(function, *args, **kwargs)
    run = CURRENT_RUN.get()
    is_simulated = run is not None and not run.runtime.suspends and run.runtime is not THREADS
    runtime = run.runtime if run and is_simulated else current_runtime()
    if journal is None:
        return await _call(runtime, call)
    return await _take(runtime, journal, name, call, repeatable)


def _journal_for(name: object, function: object) -> Journal | None:
    if not (isinstance(name, str) and 0 < len(name) <= _LONGEST_NAME and _is_text(name)):
        raise ConfigError(
            f"a step's name comes first, as text of 1 to {_LONGEST_NAME} characters, "
            f"not {repr(name)[:80]}"
        )
    if not callable(function):
        raise ConfigError(
            f"give the step {name!r} its function and then the arguments, "
            f"not a {type(function).__name__}"
        )
    run = CURRENT_RUN.get()
    if run is None:
        return None
    journal = run.journal if isinstance(run.journal, Journal) else None
    if run.outcome and not run.stop_as:
        if run.claim.resume_within and (run.has_left or run.outcome.state is INTERRUPTED):
            raise JobCancelled  # Another attempt may take this step.
        # What the app does after its answer is never resumed, so no new step is stored.
        return journal if journal and journal.has_stored(name) else None
    if journal is None and run.claim.resume_within:
        raise JobCancelled  # A thread or a task has outlived its attempt.
    return journal


def _is_text(name: str) -> bool:
    return name.isascii() or name.encode(errors="ignore").decode() == name


async def _take(
    runtime: Runtime, journal: Journal, name: str, call: Callable[[], Any], repeatable: bool
) -> Any:
    if database := open_transaction():
        raise ConfigError(
            f"the step {name!r} is inside a transaction on the database {database!r}, so a crash "
            "would undo work that is recorded as done: open the transaction inside the step, and "
            "under ATOMIC_REQUESTS mark the view with transaction.non_atomic_requests"
        )
    if (record := journal.recall(name)) is None:
        if tripwire := journal.desk.tripwire:
            await tripwire(runtime, journal, name, False)
        await journal.enter(runtime, name, repeatable, _INSIDE.get() is journal)
        record = await _perform(runtime, journal, name, call)
    return result_of(record)


async def _perform(
    runtime: Runtime, journal: Journal, name: str, call: Callable[[], Any]
) -> Record:
    outside = _INSIDE.get()
    _INSIDE.set(journal)
    try:
        result = call() if runtime is THREADS else await _call(runtime, call)
    except Exception as error:
        await journal.fail(runtime, name, error)
        raise
    except BaseException:
        journal.drop()  # It was cut off.
        raise
    finally:
        _INSIDE.set(outside)
    if tripwire := journal.desk.tripwire:
        await tripwire(runtime, journal, name, True)
    return await journal.keep(runtime, name, result)


async def _call(runtime: Runtime, call: Callable[[], Any]) -> Any:
    if inspect.iscoroutinefunction(call):
        return await call()
    run = CURRENT_RUN.get()
    threads = None if run is None else run.threads()
    result = await runtime.call(then_closing_connections, call, workers=threads)
    return await result if inspect.isawaitable(result) else result
