"""Faults on demand."""

from longrun.http.service import Longrun
from longrun.standalone.services import AsyncJobs, Jobs


def crash(service: Longrun | Jobs | AsyncJobs, *, lapse: bool = True) -> None:
    """Act as if the process behind `service` were killed and then started again.

    Its running jobs are dropped, and nothing that they go on to answer is stored. The store keeps
    what it had, even a memory store.

    Args:
        lapse: End their leases now, so that they read as interrupted at once. Otherwise they
            read as running until the lease is over, in real time.
    """
    service._engine.play_dead(lapse=lapse)
