"""Help for your own tests: an empty store, virtual time, and a crash on demand."""

from longrun.testing.clock import VirtualClock
from longrun.testing.faults import crash, crash_at
from longrun.testing.isolation import isolated
from longrun.testing.worker import VirtualRequest, VirtualWorker
from longrun.testing.world import World

__all__ = [
    "VirtualClock",
    "VirtualRequest",
    "VirtualWorker",
    "World",
    "crash",
    "crash_at",
    "isolated",
]
