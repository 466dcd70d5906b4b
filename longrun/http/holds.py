"""How long a request is held, where holding it takes one of the server's threads."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from longrun.http.request import Request
from longrun.runtime.forks import reset_now_and_after_forks

_BRIEFLY = 1.0


class Holds:
    """Keeps one account from taking all the threads."""

    def __init__(self) -> None:
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._held: Counter[str] = Counter()

    def allow(
        self, request: Request, account: str, wait: float, most: int
    ) -> AbstractContextManager[float]:
        """A block in which to hold the request. It gives the wait: brief, after `most` at once."""
        if request.holds_a_thread and wait > _BRIEFLY:
            return self._counted(account, wait, most)
        return nullcontext(wait)

    @contextmanager
    def _counted(self, account: str, wait: float, most: int) -> Iterator[float]:
        with self._lock:
            if is_allowed := self._held[account] < most:
                self._held[account] += 1
        try:
            yield wait if is_allowed else _BRIEFLY
        finally:
            with self._lock:
                self._held[account] -= is_allowed
                if not self._held[account]:
                    del self._held[account]
