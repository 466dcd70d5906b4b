"""Help for your own tests: virtual time, and a crash on demand."""

from longrun.testing.clock import VirtualClock
from longrun.testing.faults import crash

__all__ = ["VirtualClock", "crash"]
