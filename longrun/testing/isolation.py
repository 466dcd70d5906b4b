"""Keeps tests away from the real store, and from each other."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from longrun.engine.engine import Engine
from longrun.http.service import Longrun, check_longrun
from longrun.runtime.threads import THREADS, run_blocking

_PAUSES, _PAUSE = 200, 0.005


@contextmanager
def isolated(lr: Longrun) -> Iterator[Longrun]:
    """Put `lr`, its apps and `lr.jobs` on an empty memory store, and then back.

    Jobs that still run at the end get a second, and are then stopped.
    """
    before = check_longrun(lr)._engine
    engine = Engine("memory://", lr._job_settings)
    serving = {host for host in lr._hosts if host.is_serving}
    lr._use(engine)
    try:
        yield lr
    finally:
        for _ in range(_PAUSES):  # No clock, since a test may have stopped it.
            if not engine.count_held():
                break
            time.sleep(_PAUSE)
        engine.play_dead(lapse=False)
        for host in set(lr._hosts) - serving:  # Or it would take up the real store's jobs.
            host.is_ready = False
            host.stop_serving()
        lr._use(before)
        run_blocking(engine.close(THREADS))
