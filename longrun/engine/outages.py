"""What a process does while its store is away."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable

from longrun.core.errors import StoreUnavailable
from longrun.engine.events import Hook, StoreFailed
from longrun.runtime.base import Runtime
from longrun.runtime.chore import Chore
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.threads import THREADS, run_blocking
from longrun.runtime.timers import Timers

logger = logging.getLogger("longrun")
Step = Callable[[Runtime], Awaitable[object]]

_RETRY_EVERY = 0.25
_LOG_EVERY = 10.0


class OutageLog:
    def __init__(self, timers: Timers, emit: Hook | None) -> None:
        self._now = timers.now
        self._emit = emit
        self._quiet_until = float("-inf")

    def note(self, error: StoreUnavailable) -> None:
        """Tell the hook of every failure, and the log of a few: an outage fails every request."""
        if self._emit is not None:
            self._emit(StoreFailed(str(error)))
        if self._now() >= self._quiet_until:
            self._quiet_until = self._now() + _LOG_EVERY
            logger.error("The store is unavailable: %s", error)


class Backlog:
    """Steps that must reach the store in the end, however long it is away."""

    def __init__(self, timers: Timers, outages: OutageLog) -> None:
        self._outages = outages
        self._retrier = Chore(timers, _RETRY_EVERY, self._retry)
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._steps: deque[Step] = deque()

    def __len__(self) -> int:
        return len(self._steps)

    def add(self, step: Step, error: BaseException | None = None) -> None:
        if isinstance(error, StoreUnavailable):
            self._outages.note(error)
        self._steps.append(step)
        self._retrier.schedule()

    async def insist(self, runtime: Runtime, step: Step) -> bool:
        """Take a step, and say whether it was now. If the caller is cancelled, it is later too."""
        try:
            await step(runtime)
        except BaseException as error:
            self.add(step, error)  # At the back, so that one hopeless step holds up no other.
            if not isinstance(error, StoreUnavailable):
                raise
            return False
        return True

    async def flush(self, runtime: Runtime) -> None:
        """Take the steps in order, until one fails."""
        while True:
            try:
                step = self._steps.popleft()
            except IndexError:
                return
            if not await self.insist(runtime, step):
                return

    def _retry(self) -> bool:
        run_blocking(self.flush(THREADS))
        return bool(self._steps)
