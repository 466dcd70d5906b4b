"""What a client asks for: where it is sent, and what the handler will make of it."""

import json
from functools import lru_cache

from msgspec import Struct

from longrun import Caller, Capacity, ConfigError, Limit, Longrun, Route
from longrun.simulation.scenario import Traffic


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


def targets_of(traffic: Traffic, policy: Longrun) -> list[Target]:
    routes = [Route(it) for it in traffic.to] or policy.routes
    targets = []
    for pattern in (route.pattern for route in routes):
        method = pattern.method or "POST"
        if method == "HEAD":  # Its answer has no body, so a client could not tell errors apart.
            continue
        path = pattern.example()
        route, limits = policy.applies_to(method, path)
        if route is None and not limits:
            known = ", ".join(f"'{it.name}'" for it in policy.routes) or "none"
            raise ConfigError(
                f"the traffic '{traffic.name}' calls '{pattern}', to which no route or limit of "
                f"the policy applies. Its job routes are: {known}"
            )
        pools = tuple(it for it in limits if isinstance(it, Capacity))
        targets.append(Target(method, path, route, pools, buckets_of(policy, method, path)))
    if not targets:
        raise ConfigError(
            f"the traffic '{traffic.name}' has no job route to call (HEAD is left out): give the "
            "policy one, or name other requests in a scenario of your own with Traffic(to=...)"
        )
    return targets


def buckets_of(policy: Longrun, method: str, path: str) -> int:
    """The limits on a request that no function can waive."""
    _, limits = policy.applies_to(method, path)
    return sum(
        isinstance(it, Limit) and not callable(it.rate) and not callable(it.per) for it in limits
    )


def sender_of(traffic: Traffic, account: str, credential: int, number: int) -> Sender:
    token = f"{account}-credential-{credential + 1}"
    address = f"10.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}"
    headers = {b"authorization": f"Bearer {token}".encode(), **traffic.headers}
    wait, poll_wait = traffic.habits.wait, traffic.habits.poll_wait or None
    return Sender(
        Caller(account, token), address, headers | _prefer(wait), headers | _prefer(poll_wait)
    )


def _prefer(wait: int | None) -> dict[bytes, bytes]:
    return {} if wait is None else {b"prefer": b"wait=%d" % wait if wait else b"respond-async"}


def answer_body(size: float, error: str | None) -> bytes:
    """JSON of about that size. Jobs share these, so kept gigabytes take up little memory."""
    return _padded(int(float(f"{size:.1e}")), error)


@lru_cache(maxsize=1024)
def _padded(size: int, error: str | None) -> bytes:
    return json.dumps({"error": error}).encode().ljust(size)
