"""Background work that runs only while there is some."""

import threading
from collections.abc import Callable
from weakref import WeakMethod

from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.timers import Timer, Timers


class Chore:
    """Calls a method, off the event loop, `delay` seconds after `schedule`.

    It goes on for as long as the method returns true. It does not keep the method's object alive.
    """

    def __init__(self, timers: Timers, delay: float, method: Callable[[], bool]) -> None:
        self._timers = timers
        self._delay = delay
        self._method = WeakMethod(method)
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._timer: Timer | None = None
        self._running = False
        self.scheduled = False  # Hot paths read this to save the call to `schedule`.

    def schedule(self) -> None:
        with self._lock:
            needs_timer = not self.scheduled and not self._running
            self.scheduled = True
        if needs_timer:
            try:
                self._set_timer()
            except RuntimeError:  # Nor can the timers' own thread: the next call tries again.
                self.scheduled = False
                raise

    def cancel(self) -> None:
        self.scheduled = False
        if self._timer is not None:
            self._timers.cancel(self._timer)

    def _set_timer(self) -> None:
        self._timer = self._timers.call_at(self._timers.now() + self._delay, self._start)

    def _start(self) -> None:
        try:
            self._timers.offload(self._run)
        except RuntimeError:  # No thread can be had just now.
            self._set_timer()

    def _run(self) -> None:
        method = self._method()
        with self._lock:
            if method is None or self._running or not self.scheduled:
                return
            self._running, self.scheduled = True, False
        again = True
        try:
            again = method()
        finally:
            with self._lock:
                self._running = False
                again = self.scheduled = again or self.scheduled
            if again:
                self._set_timer()
