"""longrun's own threads. They never take one from the app's pools."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from functools import partial

from longrun.runtime.forks import reset_now_and_after_forks

logger = logging.getLogger("longrun")
_IDLE_SECONDS = 10.0


class _Worker:
    def __init__(self, task: Callable[[], object]) -> None:
        self.task: Callable[[], object] | None = task
        self.bell = threading.Lock()
        self.bell.acquire()


class Workers:
    """Hands each task to an idle thread, or else to a new one."""

    def __init__(self) -> None:
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        # `popitem` takes the most recently idle thread, so that a burst's extra threads retire.
        self._idle: dict[_Worker, bool] = {}

    def submit(self, task: Callable[[], object]) -> None:
        if not self._hand_over(task):
            # A daemon, since the drain at exit decides how long work may go on.
            worker = _Worker(task)
            threading.Thread(target=self._serve, args=[worker], name="longrun", daemon=True).start()

    def retire_idle(self) -> None:
        while self._hand_over(None):
            pass

    def _hand_over(self, task: Callable[[], object] | None) -> bool:
        try:
            worker, _ = self._idle.popitem()
        except KeyError:
            return False
        worker.task = task
        worker.bell.release()
        return True

    def _serve(self, worker: _Worker) -> None:
        while worker.task is not None:
            try:
                worker.task()
            except Exception:
                logger.exception("A background task of longrun failed")
            worker.task = None
            self._idle[worker] = True
            if not worker.bell.acquire(timeout=_IDLE_SECONDS):
                if self._idle.pop(worker, False):
                    return
                worker.bell.acquire()  # It was chosen just as it gave up.


WORKERS = Workers()


class BoundedWorkers:
    """Runs at most `most` tasks at once, and has the rest wait their turn."""

    def __init__(self, most: int) -> None:
        self._most = most
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[Callable[[], object]] = deque()
        self._serving = 0

    @property
    def is_busy(self) -> bool:
        return self._serving > 0

    def submit(self, task: Callable[[], object]) -> None:
        with self._lock:
            if self._serving == self._most:
                self._waiting.append(task)
                return
            self._serving += 1
        try:
            WORKERS.submit(partial(self._serve, task))
        except RuntimeError:
            with self._lock:
                self._serving -= 1
            raise

    def _serve(self, task: Callable[[], object]) -> None:
        while True:
            task()
            with self._lock:
                if not self._waiting:
                    self._serving -= 1
                    return
                task = self._waiting.popleft()
