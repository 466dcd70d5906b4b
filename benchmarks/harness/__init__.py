"""What rows are written with."""

from benchmarks.harness.processes import serving, spawned
from benchmarks.harness.results import FLOOR
from benchmarks.harness.rows import BARE, FLAT, LINEAR, contest, experiment, overhead, scaling
from benchmarks.harness.stores import MEMORY, POSTGRES, REDIS, SQLITE, STORES, Store
from benchmarks.harness.trial import Side, Trial, settled, share

__all__ = [
    "BARE",
    "FLAT",
    "FLOOR",
    "LINEAR",
    "MEMORY",
    "POSTGRES",
    "REDIS",
    "SQLITE",
    "STORES",
    "Side",
    "Store",
    "Trial",
    "contest",
    "experiment",
    "overhead",
    "scaling",
    "serving",
    "settled",
    "share",
    "spawned",
]
