"""The one source of time."""

import datetime
import time
from collections.abc import Callable
from types import BuiltinFunctionType

from longrun.runtime.timers import REAL_TIMERS, Timers


class Clock:
    """Three kinds of time, which a test or a simulation can replace one by one.

    Attributes:
        now: Epoch seconds, for expiry and refill.
        waits: Monotonic time, for waits and timeouts.
        real: Monotonic time that stays real in a test, for leases and `grace`. That is why a
            live job keeps its lease however far the other two jump.
    """

    def __init__(self, now: Callable[[], float], waits: Timers, real: Timers) -> None:
        self.now = now
        self.waits = waits
        self.real = real


def _wall_time() -> float:
    read: Callable[[], float] = time.time
    if type(read) is BuiltinFunctionType:
        return read()  # type: ignore[no-any-return]
    # A test has replaced it. freezegun's `time` tells some callers the real time; `now` never does.
    return datetime.datetime.now(datetime.UTC).timestamp()


SYSTEM_CLOCK = Clock(_wall_time, REAL_TIMERS, REAL_TIMERS)
