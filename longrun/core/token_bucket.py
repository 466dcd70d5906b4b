"""The token bucket, with smooth and window refill."""

from math import floor

from msgspec import Struct

# Two floats in 32 bytes, a third of what a tuple of them takes: `real` is the tokens spent, and
# `imag` is when (smooth: the last count; window: the first spending).
Bucket = complex
FULL: Bucket = 0j

# Epoch seconds in a float are coarser than a microsecond's quarter. Without this allowance a
# caller who waits exactly as long as told could be refused by a rounding error.
TIME_SLACK = 1e-6


class Decision(Struct, frozen=True, gc=False):
    """The answer of a rate limit, with its figures."""

    allowed: bool
    limit: int
    remaining: int
    retry_after: float  # Seconds until the same cost would be allowed; 0 if it was.
    reset_at: float  # When the bucket is full again, in epoch seconds.

    def __bool__(self) -> bool:
        return self.allowed


class Rate:
    """The shape of a bucket: `size` tokens, refilled at `count` every `period` seconds."""

    __slots__ = ("capacity", "count", "per_second", "period", "refill_time", "size", "window")

    def __init__(self, count: int, period: float, size: int, *, window: bool = False) -> None:
        self.count = count
        self.period = period
        self.size = size
        self.window = window
        self.per_second = count / period
        self.refill_time = period if window else size / self.per_second
        self.capacity = size + min(self.per_second * TIME_SLACK, 0.001)

    def take(self, bucket: Bucket, cost: int, now: float) -> tuple[Decision, Bucket]:
        """Spend `cost` tokens if the bucket has them. Keep the new bucket either way."""
        spent = bucket.real
        since = bucket.imag
        if since > now:  # The clock stepped back: go on from here, and lock nobody out.
            since = now
        if spent > self.capacity:  # The caller has moved to a smaller plan, and owes it nothing.
            spent = self.size
        if not self.window:
            spent -= (now - since) * self.per_second
            since = now
            if spent < 0.0:
                spent = 0.0
        elif not spent or now - since >= self.period - TIME_SLACK:
            spent = 0.0
            since = now

        left = self.capacity - spent - cost
        if left >= 0.0:
            spent += cost
            full_at = since + (self.period if self.window else spent / self.per_second)
            return Decision(True, self.size, floor(left), 0.0, full_at), 1j * since + spent

        if self.window:
            full_at = since + self.period
            wait = full_at - now
        else:
            full_at = now + spent / self.per_second
            wait = (spent + cost - self.size) / self.per_second
        refusal = Decision(False, self.size, max(0, floor(left + cost)), wait, full_at)
        return refusal, 1j * since + spent


# What a limit takes from one of a subject's buckets: the bucket's name, its shape and the cost.
Charge = tuple[str, Rate, int]
# One request's call on one bucket: the limit's name, whose bucket it is, its shape and the cost.
Draw = tuple[str, str, Rate, int]
