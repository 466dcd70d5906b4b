"""The peers' rate limiters, each at its fastest."""

from collections.abc import Callable
from typing import Any

import pyrate_limiter as pyrate
import throttled

from benchmarks.harness.bench import MEMORY, kind_of, sqlite_path
from benchmarks.workload import PERIOD, QUOTA

THROTTLED_QUOTA = throttled.per_duration(PERIOD, QUOTA)


def throttled_store(store: str, *, pooled: bool = False) -> Any:
    if kind_of(store) == MEMORY:
        return throttled.MemoryStore(options={"MAX_SIZE": 10_000_000})  # By default 1,024 keys.
    options = {"REDIS_CLIENT_KWARGS": {"single_connection_client": not pooled}}
    return throttled.RedisStore(server=store, options=options)


class PyrateBuckets(pyrate.BucketFactory):
    """A GCRA bucket for each key, its state in memory or on the given Redis."""

    def __init__(self, redis: Any = None) -> None:
        self._redis = redis
        self._rates = [pyrate.Rate(QUOTA, int(PERIOD.total_seconds() * 1000))]
        self._now: Callable[[], int] = (
            pyrate.WallClock() if redis else pyrate.MonotonicClock()
        ).now
        self._buckets: dict[str, pyrate.StateBucket] = {}

    def of(self, key: str) -> pyrate.StateBucket:
        if key not in self._buckets:
            state = self._redis and pyrate.RedisStateStore(self._redis, key)
            self._buckets[key] = pyrate.StateBucket(self._rates, store=state)
        return self._buckets[key]

    def wrap_item(self, name: str, weight: int = 1) -> pyrate.RateItem:
        return pyrate.RateItem(name, self._now(), weight)

    def get(self, item: pyrate.RateItem) -> pyrate.StateBucket:
        return self.of(item.name)


def pyrate_sqlite_bucket(store: str, *, file_lock: bool) -> pyrate.SQLiteBucket:
    """It logs each hit and counts the rows in its window, so a short window is its best case."""
    rates = [pyrate.Rate(QUOTA, 10)]
    bucket = pyrate.SQLiteBucket.init_from_file(
        rates, db_path=sqlite_path(store), use_file_lock=file_lock
    )
    bucket.conn.execute("PRAGMA journal_mode=WAL")
    bucket.conn.execute("PRAGMA synchronous=NORMAL")
    return bucket
