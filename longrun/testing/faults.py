"""Faults on demand."""

from longrun.core.job_state import State
from longrun.engine.jobs import AsyncJobs, Jobs
from longrun.engine.stopping import abort
from longrun.http.service import Longrun


def crash(service: Longrun | Jobs | AsyncJobs, *, lapse: bool = True) -> None:
    """Act as if the process behind `service` were killed and then started again.

    Its running jobs are dropped, and nothing that they go on to answer is stored. The store keeps
    what it had, even a memory store.

    Args:
        lapse: End their leases now, so that they read as interrupted at once. Otherwise they
            read as running until the lease is over, in real time.
    """
    engine = service._engine
    leases, active = engine.leases, list(engine.runner.active)
    runs, slots = list(leases.runs.values()), list(leases.slots)
    engine.runner.active.clear()
    for part in (leases.runs, leases.slots):
        part.clear()
    engine.backlog.reset()
    engine.pools.reset()
    if lapse:
        leases.renew(runs, slots, 0.0)
    for run in active:
        abort(run)
        if run.wake is not None:
            engine.session.unwatch(run.record.id, run.wake)
        if run.record.state is State.RUNNING:
            run.record.state = State.INTERRUPTED
        run.announce_end()
