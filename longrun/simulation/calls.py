"""What a client asks for: where it is sent, and what the handler will make of it."""

import json
from functools import lru_cache

from msgspec import Struct

from longrun import Caller, Capacity, Limit, Longrun, Route


class Target(Struct, frozen=True):
    method: str
    path: str
    route: Route | None
    pools: tuple[Capacity, ...]
    buckets: int  # How many it must draw from, at the least.


class Sender(Struct, frozen=True):
    caller: Caller
    address: str
    headers: dict[bytes, bytes]
    poll_headers: dict[bytes, bytes]


class Call(Struct, gc=False):
    """One thing that a client wants done, however many requests that takes."""

    sender: Sender
    target: Target
    key: str | None
    headers: dict[bytes, bytes]
    body: bytes
    seconds: float
    status: int
    answer: bytes
    steps: tuple[bool, ...]  # Whether each is repeatable.


def buckets_of(policy: Longrun, method: str, path: str) -> int:
    """The limits on a request that no function can waive."""
    _, limits = policy.applies_to(method, path)
    fixed = (
        it for it in limits if isinstance(it, Limit) and it.fixed_rate and not callable(it.per)
    )
    return sum(len(limit.rates_for(None)) for limit in fixed)


def answer_body(size: float, error: str | None) -> bytes:
    """JSON of about that size. Jobs share these, so kept gigabytes take up little memory."""
    return _padded(int(float(f"{size:.1e}")), error)


@lru_cache(maxsize=1024)
def _padded(size: int, error: str | None) -> bytes:
    return json.dumps({"error": error}).encode().ljust(size)
