"""Who sends the calls of a `Traffic`, and where they go."""

from longrun import Caller, Capacity, ConfigError, Longrun, Route
from longrun.simulation.calls import Sender, Target, buckets_of
from longrun.simulation.scenario import Traffic


def targets_of(traffic: Traffic, policy: Longrun) -> list[Target]:
    routes = [Route(it) for it in traffic.to] or policy.routes
    targets = []
    for pattern, path in ((route.pattern, route.example) for route in routes):
        method = pattern.method or "POST"
        if method == "HEAD":  # Its answer has no body, so a client could not tell errors apart.
            continue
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
