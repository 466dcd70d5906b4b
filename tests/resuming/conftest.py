import threading
from collections import Counter

import pytest

from tests.engine.conftest import clock, gate, later, make, runtime
from tests.support.processes import eventually

__all__ = ["clock", "gate", "later", "make", "runtime"]

# For rules in which neither the runtime nor the store takes part.
once = pytest.mark.parametrize(("runtime", "store_url"), [("threads", "memory://")], ids=["once"])
on_each_store = pytest.mark.parametrize("runtime", ["threads"])
on_each_runtime = pytest.mark.parametrize("store_url", ["memory://"], ids=["memory"])


class Work:
    """A step's function, which counts its calls."""

    def __init__(self):
        self.ran = Counter()
        self._lock = threading.Lock()

    def __call__(self, name, result=None):
        with self._lock:
            self.ran[name] += 1
        return result


@pytest.fixture
def work():
    return Work()


def engine_of(jobs):
    return service_of(jobs)._engine


def service_of(jobs):
    return getattr(jobs, "service", jobs)


def lapse(jobs):
    """Its leases end and it renews them no more, as if its process stood still."""
    engine = engine_of(jobs)
    engine.scout.close()
    renew, engine._leases.renew = engine._leases.renew, lambda *_: None
    eventually(lambda: not engine._leases._messenger._running)
    renew(engine._roster.leased(), [], 0.0)
