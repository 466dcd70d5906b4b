"""One rate decision with its figures: whether it is allowed, and how many tokens remain."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import limits.aio.strategies
import limits.storage
import limits.strategies
import pyrate_limiter as pyrate
import redis.asyncio
import throttled
import throttled.asyncio

from benchmarks.harness.bench import MEMORY, REDIS, SQLITE, kind_of, one_connection
from benchmarks.harness.checks import require
from benchmarks.harness.rows import Contest
from benchmarks.harness.timing import AsyncScript, Script, Side
from benchmarks.peers.limiters import (
    THROTTLED_QUOTA,
    PyrateBuckets,
    pyrate_sqlite_bucket,
    throttled_store,
)
from benchmarks.workload import QUOTA, RATE, require_counted
from longrun import AsyncLimiter, Limit, Limiter

CALLERS = 100


def deciding(
    decide: Callable[[str], Any],
    remaining: Callable[[Any], int],
    key_count: int,
    first_hit: Callable[[str], object] | None = None,
) -> Script:
    """Takes the keys in turn, once each has a bucket."""
    keys = _keys(key_count)
    for key in keys:
        (first_hit or decide)(key)
    steps = yield lambda number: decide(keys[number % key_count])
    require_counted(len(range(0, steps, key_count)) + 2, remaining(decide(keys[0])))


def _keys(count: int) -> list[str]:
    return [f"caller-{number}" for number in range(count)]


def loop_alone(store: str, keys: int) -> Script:
    names = _keys(keys)
    yield lambda number: names[number % keys]


def with_longrun(store: str, keys: int) -> Script:
    with Limiter(store) as limiter:
        yield from deciding(partial(limiter.hit, Limit(RATE)), lambda it: it.remaining, keys)


def with_throttled(store: str, keys: int, using: str, pooled: bool = False) -> Script:
    backend = throttled_store(store, pooled=pooled)
    throttle = throttled.Throttled(using=using, quota=THROTTLED_QUOTA, store=backend)
    return deciding(throttle.limit, lambda result: result.state.remaining, keys)


def with_limits(store: str, keys: int) -> Script:
    storage: Any = limits.storage.storage_from_string(store)
    window, item = limits.strategies.FixedWindowRateLimiter(storage), limits.parse(RATE)

    def decide(key: str) -> tuple[bool, int]:
        return window.hit(item, key), window.get_window_stats(item, key).remaining

    return deciding(decide, lambda figures: figures[1], keys, partial(window.hit, item))


def with_pyrate(store: str, keys: int) -> Script:
    buckets = PyrateBuckets(one_connection(store) if kind_of(store) == REDIS else None)
    hit = partial(pyrate.Limiter(buckets).try_acquire, blocking=False)

    def decide(key: str) -> tuple[object, object]:
        return hit(key), buckets.of(key).count()

    return deciding(decide, lambda figures: QUOTA - figures[1], keys, hit)


def with_pyrate_on_sqlite(store: str, keys: int, file_lock: bool) -> Script:
    """One table for all keys and no figures: counting its rows would only slow it."""
    bucket, names = pyrate_sqlite_bucket(store, file_lock=file_lock), _keys(keys)
    limiter = pyrate.Limiter(pyrate.SingleBucketFactory(bucket, schedule_leak=False))
    steps = yield lambda number: limiter.try_acquire(names[number % keys], blocking=False)
    require(bucket.count() == steps, f"{steps} logged hits", bucket.count())


async def deciding_at_once(
    open_limiter: Callable[[str], Callable[[str], Awaitable[int]]], store: str
) -> AsyncScript:
    decide, keys = open_limiter(store), _keys(CALLERS)
    steps = yield lambda number: decide(keys[number % CALLERS])
    require_counted(len(range(0, steps, CALLERS)) + 1, await decide(keys[0]))


def async_longrun(store: str) -> Callable[[str], Awaitable[int]]:
    limiter, limit = AsyncLimiter(store), Limit(RATE)

    async def decide(key: str) -> int:
        return (await limiter.hit(limit, key)).remaining

    return decide


def async_throttled(store: str, using: str) -> Callable[[str], Awaitable[int]]:
    backend = throttled.asyncio.RedisStore(server=store)
    throttle: Any = throttled.asyncio.Throttled(using=using, quota=THROTTLED_QUOTA, store=backend)

    async def decide(key: str) -> int:
        return int((await throttle.limit(key)).state.remaining)

    return decide


def async_limits(store: str) -> Callable[[str], Awaitable[int]]:
    storage: Any = limits.storage.storage_from_string(f"async+{store}", implementation="redispy")
    window, item = limits.aio.strategies.FixedWindowRateLimiter(storage), limits.parse(RATE)

    async def decide(key: str) -> int:
        await window.hit(item, key)
        return (await window.get_window_stats(item, key)).remaining

    return decide


def async_pyrate(store: str) -> Callable[[str], Awaitable[int]]:
    buckets: Any = PyrateBuckets(redis.asyncio.Redis.from_url(store))

    async def decide(key: str) -> int:
        bucket = buckets.of(key)
        await bucket.put(buckets.wrap_item(key))  # Its `Limiter` lets one caller in at a time.
        return QUOTA - int(await bucket.count())

    return decide


def _one_caller(store: str, keys: int, target: float) -> Contest:
    def side(name: str, script: Callable[..., Script], **settings: object) -> Side:
        return Side(name, partial(script, keys=keys, **settings))

    shown = []
    if store == SQLITE:
        judged = [side("pyrate-limiter", with_pyrate_on_sqlite, file_lock=True)]
        shown = [side("pyrate-limiter, one process only", with_pyrate_on_sqlite, file_lock=False)]
    else:
        judged = [
            side("throttled-py, GCRA", with_throttled, using="gcra"),
            side("throttled-py, fixed window", with_throttled, using="fixed_window"),
            side("limits", with_limits),
            side("pyrate-limiter", with_pyrate),
        ]
    if store == REDIS and keys == 1:
        shown = [side("throttled-py, GCRA, pooled", with_throttled, using="gcra", pooled=True)]
    work = "rate decision, one key" if keys == 1 else f"rate decision, {keys:,} keys"
    bare = side("the loop", loop_alone) if store == MEMORY else None
    smaller = _one_caller(store, 1000, target) if keys > 1000 and store != MEMORY else None
    ours = side("longrun", with_longrun)
    return Contest(work, store, target, ours, judged, shown, bare, smaller=smaller)


def _many_callers(name: str, open_limiter: Callable[[str], Any]) -> Side:
    return Side(name, partial(deciding_at_once, open_limiter), CALLERS, 5 * CALLERS)


ROWS = [
    *(
        _one_caller(store, keys, target)
        for store, target in {MEMORY: 3, SQLITE: 2, REDIS: 2}.items()
        for keys in (1, 100_000)
    ),
    Contest(
        f"rate decisions, {CALLERS} async callers",
        REDIS,
        4,
        _many_callers("longrun", async_longrun),
        [
            _many_callers("throttled-py, GCRA", partial(async_throttled, using="gcra")),
            _many_callers(
                "throttled-py, fixed window", partial(async_throttled, using="fixed_window")
            ),
            _many_callers("limits", async_limits),
            _many_callers("pyrate-limiter", async_pyrate),
        ],
        as_rate=True,
    ),
]
