"""Stopping work that is under way: for a cancel, a timeout or the end of a drain.

A sync handler under ASGI is a task that waits for a thread. Cancelling that task would not stop
the thread: it would free the job's slot too soon, and throw away an answer that was paid for. So
async code is cancelled only once the thread calls that it was waiting for have ended.
"""

import sys
import weakref
from collections.abc import Awaitable, Callable, Iterator
from contextvars import Context
from functools import partial
from inspect import CO_COROUTINE
from traceback import walk_stack
from types import FrameType

from longrun.core.errors import JobCancelled
from longrun.core.job_state import RUNNING, State
from longrun.engine.run import CURRENT_RUN, Run
from longrun.runtime.timers import REAL_TIMERS, Timers

_LOOK_EVERY = 0.05
_TIME_TO_ANSWER = 0.25  # For a sync handler that has just returned.
_TIME_TO_LEAVE = 5.0  # For work that was asked to stop in its own way.
_TIME_TO_LEAVE_AT_EXIT = 0.1
_LOOKS_LAST_FOR_TIMES_THEIR_COST = 4
_THREAD_POOLS = frozenset(
    {"anyio._backends._asyncio", "asgiref.sync", "concurrent.futures.thread", "trio._threads"}
)

Call = weakref.ref[Context]
_last_look: tuple[float, dict[str, list[Call]]] = (0.0, {})  # Good until when, and by job.


def stop(run: Run, ends_as: State, timers: Timers) -> None:
    """Ask a run to stop, from any thread. Its next `progress()` raises; async code is cancelled."""
    if run.stop_as is not None or run.record.state is not RUNNING:
        return
    run.stop_as = ends_as
    if run.is_async:
        run.runtime.soon(lambda: _cancel_after(_thread_calls(run), run, timers))


def abort(run: Run) -> None:
    """Stop a run of any kind, since its process is ending."""
    run.stop_as = run.stop_as or State.INTERRUPTED
    if run.is_async and run.abort is not None:
        run.runtime.soon(run.abort)


async def until_stopped(run: Run, work: Awaitable[object], timers: Timers) -> None:
    """Await async work so that `stop` can cancel it, and return once all of it has ended."""
    import anyio  # Slow to import, and only a kind that can be stopped needs it.

    try:
        with anyio.CancelScope() as scope:
            run.cancel_work = scope.cancel
            if run.stop_as is not None:
                scope.cancel()
            await work
    finally:
        while run.stop_as is not None and run.record.state is RUNNING and _thread_calls(run):
            await run.runtime.sleep(timers, _LOOK_EVERY)
    if scope.cancelled_caught:
        raise JobCancelled


def ask_first(ask: Callable[[], bool]) -> None:
    """Before the current job is cancelled, call `ask`. If it was heard, the work may end itself."""
    run = CURRENT_RUN.get()
    if run is None:
        return

    def ask_then(force: Callable[[], object], patience: float) -> None:
        if ask():
            _later(run, REAL_TIMERS, patience, force)
        else:
            force()

    if run.cancel_work is not None:
        run.cancel_work = partial(ask_then, run.cancel_work, _TIME_TO_LEAVE)
    if run.abort is not None:
        run.abort = partial(ask_then, run.abort, _TIME_TO_LEAVE_AT_EXIT)


def _cancel_after(calls: list[Call], run: Run, timers: Timers) -> None:
    if run.record.state is not RUNNING:
        return
    if calls:
        current = _thread_calls(run)
        left = [call for call in calls if any(call is other for other in current)]
        pause = _LOOK_EVERY if left else _TIME_TO_ANSWER
        _later(run, timers, pause, lambda: _cancel_after(left, run, timers))
    elif run.cancel_work is not None:
        run.cancel_work()


def _later(run: Run, timers: Timers, seconds: float, callback: Callable[[], object]) -> None:
    timers.call_at(timers.now() + seconds, lambda: run.runtime.soon(callback))


def _thread_calls(run: Run) -> list[Call]:
    """The calls that thread pools are making for a run: each has its own copy of its context."""
    global _last_look
    began = REAL_TIMERS.now()
    if began >= _last_look[0]:
        calls: dict[str, list[Call]] = {}
        for top in sys._current_frames().values():
            for frame in _pool_frames(top):
                for context in _contexts_in(frame):
                    if owner := context.get(CURRENT_RUN):
                        calls.setdefault(owner.record.id, []).append(weakref.ref(context))
        # When many jobs stop together they share a look, so that the event loop has time left.
        _last_look = (began + (REAL_TIMERS.now() - began) * _LOOKS_LAST_FOR_TIMES_THEIR_COST, calls)
    return _last_look[1].get(run.record.id, [])


def _pool_frames(top: FrameType) -> Iterator[FrameType]:
    for frame, _ in walk_stack(top):
        # Django's sync middleware waits here for an async view, which can be cancelled.
        if frame.f_code.co_name == "run_until_future":
            return
        if frame.f_globals.get("__name__") in _THREAD_POOLS:
            yield frame


def _contexts_in(frame: FrameType) -> Iterator[Context]:
    if frame.f_code.co_flags & CO_COROUTINE:  # A coroutine, so the event loop's side of the call.
        return
    for value in list(frame.f_locals.values()):
        # A pool holds the context itself, its bound `run`, or a work item with a partial of that.
        if type(value).__name__ == "_WorkItem":
            task = getattr(value, "task", None)
            value = getattr(task[0] if task else value.fn, "func", None)
        if type(value).__name__ == "builtin_function_or_method":
            value = value.__self__
        if type(value) is Context:
            yield value
