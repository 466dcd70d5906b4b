"""A virtual clock that can tell when somebody has begun to wait on it."""

from datetime import UTC, datetime

from longrun.testing import VirtualClock
from tests.support.processes import eventually


class WatchedClock(VirtualClock):
    def __init__(self):
        super().__init__(datetime(2030, 1, 1, tzinfo=UTC))
        self._deadlines = []
        call_at = self.waits.call_at

        def call_at_and_note(deadline, callback):
            timer = call_at(deadline, callback)
            self._deadlines.append(deadline)
            return timer

        self.waits.call_at = call_at_and_note

    def await_wait(self, seconds, count=1):
        """Return once `count` waits have been set to end exactly `seconds` from now."""
        deadline = self.waits.now() + seconds
        eventually(
            lambda: sum(abs(it - deadline) < 1e-5 for it in self._deadlines) >= count, every=0.002
        )

    def sit_out(self, seconds):
        """Let a wait of exactly `seconds` begin and end."""
        self.await_wait(seconds)
        self.advance(seconds)
