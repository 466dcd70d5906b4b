"""A clock that a test moves."""

import threading
from datetime import UTC, datetime

from longrun.core import checks
from longrun.core.checks import Duration
from longrun.runtime.clock import Clock
from longrun.runtime.timers import REAL_TIMERS, Timers


class VirtualClock(Clock):
    """Pass it as `clock=`. It moves only by `advance`, and drives expiry, refill and waits.

    Leases and `grace` stay on real time, so a live job survives any jump.

    Args:
        start: The time to begin at, as a datetime or in epoch seconds. By default, this second.
    """

    def __init__(self, start: datetime | float | None = None) -> None:
        if start is None:
            start = datetime.now(UTC).replace(microsecond=0)
        self._start = start.timestamp() if isinstance(start, datetime) else float(start)
        self._elapsed = 0.0
        self._lock = threading.Lock()
        super().__init__(
            lambda: self._start + self._elapsed, Timers(lambda: self._elapsed), REAL_TIMERS
        )

    def advance(self, seconds: Duration) -> None:
        """Move time forward, and wake whatever was waiting for it. Safe from any thread."""
        step = checks.seconds("the time to advance", seconds, may_be_zero=True)
        with self._lock:
            self._elapsed = round(self._elapsed + step, 9)  # Ten steps of 0.1 make a whole second.
        self.waits.fire_due()

    def step_wall_clock(self, seconds: float) -> None:
        """Set the date back or forward, as a time server may. No wait changes its length."""
        with self._lock:
            self._start += seconds
