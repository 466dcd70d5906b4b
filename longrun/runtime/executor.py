"""A default executor for asyncio, under which a job's calls neither queue nor crowd out others."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from longrun.runtime.workers import BoundedWorkers


class RoutingExecutor(ThreadPoolExecutor):
    """asyncio's own pool, but for the calls that `choose` has other threads for."""

    def __init__(self, choose: Callable[[], BoundedWorkers | None]) -> None:
        super().__init__(thread_name_prefix="asyncio")
        self._choose = choose

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        workers = self._choose()
        if workers is None:
            return super().submit(fn, *args, **kwargs)
        future: Future[Any] = Future()

        def call() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(fn(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        workers.submit(call)
        return future
