"""Faults on demand."""

from collections.abc import Iterator
from contextlib import contextmanager

from longrun.core.errors import JobCancelled
from longrun.engine.resuming.journal import Journal
from longrun.http.service import Longrun
from longrun.runtime.base import Runtime
from longrun.standalone.services import AsyncJobs, Jobs


def crash(service: Longrun | Jobs | AsyncJobs, *, lapse: bool = True) -> None:
    """Act as if the process behind `service` were killed and then started again.

    Its running jobs are dropped, and nothing that they go on to answer is stored. The store keeps
    what it had, even a memory store.

    Args:
        lapse: End their leases now, so that they read as interrupted at once, or are resumed.
            Otherwise they read as running until the lease is over, in real time.
    """
    service._engine.play_dead(lapse=lapse)


@contextmanager
def crash_at(
    service: Longrun | Jobs | AsyncJobs, step: str, *, during: bool = False
) -> Iterator[None]:
    """In this block, `crash` once as a job reaches the named step, and then resume the job.

    The steps before it are stored. A caller who waits for the job gets the next attempt's answer.

    Args:
        during: Crash once the step's function has run, but before its result is stored.

    Raises:
        AssertionError: No resumable job had reached the step when the block ended.
    """
    engine, armed = service._engine, [step]

    async def trip(runtime: Runtime, journal: Journal, name: str, has_run: bool) -> None:
        if name in armed and has_run == during:
            armed.clear()
            await journal.flush(runtime)
            crash(service)
            engine.scout.look()
            raise JobCancelled

    earlier, engine.desk.tripwire = engine.desk.tripwire, trip
    try:
        yield
    finally:
        engine.desk.tripwire = earlier
    if armed:
        raise AssertionError(f"no resumable job reached the step {step!r}")
