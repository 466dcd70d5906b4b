"""The runtime of WSGI and of the sync classes. It blocks, so its flows need no event loop."""

import select
import threading
from collections.abc import AsyncGenerator, Callable, Generator
from contextvars import Context, copy_context
from functools import partial
from typing import TypeVar

from longrun.runtime.base import Coro, Runtime, Selectable, Task
from longrun.runtime.workers import WORKERS, BoundedWorkers

T = TypeVar("T")


def run_blocking(flow: Coro[T]) -> T:
    """Run a flow that was given `THREADS` as its runtime."""
    try:
        flow.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    flow.close()
    raise RuntimeError("async code was awaited where no event loop runs it")


def iterate_blocking(flow: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """`run_blocking`, for a flow that yields."""
    try:
        while True:
            yield run_blocking(flow.asend(None))
    except StopAsyncIteration:
        return
    finally:
        run_blocking(flow.aclose())


class _ThreadNap:
    __slots__ = ("_bell",)

    def __init__(self) -> None:
        self._bell = threading.Lock()
        self._bell.acquire()

    def wake(self) -> None:
        try:
            self._bell.release()
        except RuntimeError:  # Woken already.
            pass

    async def sleep(self) -> None:
        self._bell.acquire()


class BlockingRuntime(Runtime):
    """Makes calls and socket waits on the spot, and cannot cut them short."""

    async def ready(self, sock: Selectable, timeout: float, *, to_write: bool = False) -> None:
        if hasattr(select, "poll"):  # `select` fails on descriptors above 1023.
            poller = select.poll()
            poller.register(sock, select.POLLOUT if to_write else select.POLLIN)
            poller.poll(timeout * 1000)
        else:
            select.select([] if to_write else [sock], [sock] if to_write else [], [], timeout)

    async def call(
        self,
        function: Callable[..., T],
        *args: object,
        timeout: float = 0.0,
        workers: BoundedWorkers | None = None,
    ) -> T:
        return function(*args)


class ThreadRuntime(BlockingRuntime):
    suspends = False

    def nap(self) -> _ThreadNap:
        return _ThreadNap()

    def spawn(self, flow: Coro[None], context: Context | None = None, linger: float = 0.0) -> Task:
        WORKERS.submit(
            partial((copy_context() if context is None else context).run, run_blocking, flow)
        )
        return UNSTOPPABLE

    def soon(self, callback: Callable[[], object]) -> None:
        callback()

    async def let_others_run(self) -> None:
        pass


class _Unstoppable:
    def cancel(self) -> None:
        """A thread stops only when its work agrees to."""


UNSTOPPABLE = _Unstoppable()
THREADS = ThreadRuntime()
