"""One rate decision with its figures: whether it is allowed, and how many tokens remain."""

from collections.abc import Callable
from functools import partial
from typing import Any

import limits.aio.strategies
import limits.storage
import limits.strategies
import psycopg_pool
import pyrate_limiter as pyrate
import redis.asyncio
import throttled
import throttled.asyncio

from benchmarks.apps.workload import PERIOD, QUOTA, RATE, assert_counted
from benchmarks.floors.limits import open_buckets
from benchmarks.harness import (
    BARE,
    FLOOR,
    MEMORY,
    POSTGRES,
    REDIS,
    SQLITE,
    Side,
    Store,
    Trial,
    contest,
    settled,
)
from benchmarks.harness.turns import Row
from longrun import AsyncLimiter, Limit, Limiter

CALLERS = 100
THROTTLED_QUOTA = throttled.per_duration(PERIOD, QUOTA)

# A function from a key to its decision, and one that reads the remaining tokens from that.
Decider = tuple[Callable[[str], Any], Callable[[Any], int]]


def _keys(trial: Trial, count: int) -> list[str]:
    return [f"caller-{number}" for number in range(trial.size(count, quick=min(count, 100)))]


async def deciding(
    trial: Trial, build: Callable[[Store], Decider], count: int, callers: int = 1
) -> None:
    """Takes the keys in turn, once each has a bucket."""
    (decide, remaining), keys = build(trial.store), _keys(trial, count)
    for key in keys:
        await settled(decide(key))
    count, fewest = len(keys), 5 * callers
    steps = await trial.time(lambda number: decide(keys[number % count]), callers, fewest)
    assert_counted(len(range(0, steps, count)) + 2, remaining(await settled(decide(keys[0]))))


async def loop_alone(trial: Trial, count: int) -> None:
    count = len(keys := _keys(trial, count))
    await trial.time(lambda number: keys[number % count])


def with_longrun(store: Store, limiter: type[Limiter | AsyncLimiter] = Limiter) -> Decider:
    return partial(limiter(store.url).hit, Limit(RATE)), lambda decision: decision.remaining


def throttled_store(store: Store, pooled: bool = False) -> Any:
    if store.kind == MEMORY:
        return throttled.MemoryStore(options={"MAX_SIZE": 10_000_000})  # By default 1,024 keys.
    options = {"REDIS_CLIENT_KWARGS": {"single_connection_client": not pooled}}
    return throttled.RedisStore(server=store.plain_url, options=options)


def with_throttled(store: Store, using: str, pooled: bool = False) -> Decider:
    backend = throttled_store(store, pooled)
    throttle = throttled.Throttled(using=using, quota=THROTTLED_QUOTA, store=backend)
    return throttle.limit, lambda result: result.state.remaining


def async_throttled(store: Store, using: str) -> Decider:
    backend = throttled.asyncio.RedisStore(server=store.plain_url)
    throttle = throttled.asyncio.Throttled(using=using, quota=THROTTLED_QUOTA, store=backend)
    return throttle.limit, lambda result: result.state.remaining


def with_limits(store: Store) -> Decider:
    storage: Any = limits.storage.storage_from_string(store.plain_url)
    window, item = limits.strategies.FixedWindowRateLimiter(storage), limits.parse(RATE)

    def decide(key: str) -> int:
        window.hit(item, key)
        return window.get_window_stats(item, key).remaining

    return decide, int


def async_limits(store: Store) -> Decider:
    url = f"async+{store.plain_url}"
    storage: Any = limits.storage.storage_from_string(url, implementation="redispy")
    window, item = limits.aio.strategies.FixedWindowRateLimiter(storage), limits.parse(RATE)

    async def decide(key: str) -> int:
        await window.hit(item, key)
        return (await window.get_window_stats(item, key)).remaining

    return decide, int


class PyrateBuckets(pyrate.BucketFactory):
    """A GCRA bucket for each key, its state in memory or on the given Redis."""

    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._rates = [pyrate.Rate(QUOTA, int(PERIOD.total_seconds() * 1000))]
        self._now = (pyrate.WallClock() if redis else pyrate.MonotonicClock()).now
        self._buckets: dict[str, pyrate.StateBucket] = {}

    def of(self, key: str) -> Any:
        if key not in self._buckets:
            state = self._redis and pyrate.RedisStateStore(self._redis, key)
            self._buckets[key] = pyrate.StateBucket(self._rates, store=state)
        return self._buckets[key]

    def wrap_item(self, name: str, weight: int = 1) -> pyrate.RateItem:
        return pyrate.RateItem(name, self._now(), weight)

    def get(self, item: pyrate.RateItem) -> Any:
        return self.of(item.name)


def with_pyrate(store: Store) -> Decider:
    connect = partial(redis.Redis.from_url, single_connection_client=True)
    buckets = PyrateBuckets(connect(store.plain_url) if store.kind == REDIS else None)
    hit = partial(pyrate.Limiter(buckets).try_acquire, blocking=False)
    return lambda key: (hit(key), buckets.of(key).count()), lambda figures: QUOTA - figures[1]


def async_pyrate(store: Store) -> Decider:
    buckets = PyrateBuckets(redis.asyncio.Redis.from_url(store.plain_url))

    async def decide(key: str) -> Any:
        bucket = buckets.of(key)
        await bucket.put(buckets.wrap_item(key))  # Its `Limiter` lets one caller in at a time.
        return await bucket.count()

    return decide, lambda count: QUOTA - count


async def pyrate_on_sqlite(trial: Trial, count: int, file_lock: bool) -> None:
    """It logs each hit and counts the rows in its window, so a short window is its best case."""
    bucket = pyrate.SQLiteBucket.init_from_file(
        [pyrate.Rate(QUOTA, 10)], db_path=trial.store.path, use_file_lock=file_lock
    )
    bucket.conn.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL")
    limiter = pyrate.Limiter(pyrate.SingleBucketFactory(bucket, schedule_leak=False))
    count = len(keys := _keys(trial, count))
    steps = await trial.time(lambda it: limiter.try_acquire(keys[it % count], blocking=False))
    assert bucket.count() == steps


async def pyrate_on_postgres(trial: Trial) -> None:
    """As on SQLite. Its time comes from this process, which spares it a trip to the server."""
    with psycopg_pool.ConnectionPool(trial.store.plain_url, min_size=1, open=True) as pool:
        bucket: Any = pyrate.PostgresBucket(pool, "hits", [pyrate.Rate(QUOTA, 10)])
        now = pyrate.WallClock().now
        steps = await trial.time(lambda _: bucket.put(pyrate.RateItem("caller", now())))
        assert bucket.count() == steps


def _one_caller(store: str, count: int, target: float) -> Row:
    def side(build: Callable[..., Decider], **settings: object) -> Side:
        return partial(deciding, build=partial(build, **settings), count=count)

    sides = {"longrun": side(with_longrun), FLOOR: side(lambda it: (open_buckets(it), int))}
    if store == POSTGRES:
        sides["pyrate-limiter"] = pyrate_on_postgres
    elif store == SQLITE:
        on_sqlite = partial(pyrate_on_sqlite, count=count)
        sides["pyrate-limiter"] = partial(on_sqlite, file_lock=True)
        sides["(pyrate-limiter, one process only)"] = partial(on_sqlite, file_lock=False)
    else:
        sides["throttled-py, GCRA"] = side(with_throttled, using="gcra")
        sides["throttled-py, fixed window"] = side(with_throttled, using="fixed_window")
        sides |= {"limits": side(with_limits), "pyrate-limiter": side(with_pyrate)}
    if store == REDIS and count == 1:
        sides["(throttled-py, GCRA, pooled)"] = side(with_throttled, using="gcra", pooled=True)
    if store == MEMORY:
        sides[BARE] = partial(loop_alone, count=count)
    work = "rate decision, one key" if count == 1 else f"rate decision, {count:,} keys"
    return contest(work, store, target, sides)


def _many_callers(build: Callable[..., Decider], **settings: object) -> Side:
    return partial(deciding, build=partial(build, **settings), count=CALLERS, callers=CALLERS)


_TARGETS = {MEMORY: 4, SQLITE: 8, REDIS: 2.5}
_AT_ONCE = {
    "longrun": _many_callers(with_longrun, limiter=AsyncLimiter),
    "throttled-py, GCRA": _many_callers(async_throttled, using="gcra"),
    "throttled-py, fixed window": _many_callers(async_throttled, using="fixed_window"),
    "limits": _many_callers(async_limits),
    "pyrate-limiter": _many_callers(async_pyrate),
}

ROWS = [
    *(_one_caller(store, keys, _TARGETS[store]) for store in _TARGETS for keys in (1, 100_000)),
    _one_caller(POSTGRES, 1, 4),
    contest(f"rate decisions, {CALLERS} async callers", REDIS, 4, _AT_ONCE, "per second"),
]
