"""What a simulation plays: who calls, how they behave, and what goes wrong."""

import copy
import re
from collections.abc import Iterable, Mapping

from longrun import ConfigError, Limit
from longrun.simulation.faults import Fault
from longrun.simulation.values import Amount, Time, amount, number, optional, several, whole

_OUTCOME = re.compile(r"([2-5]\d\d)(?: +(\S.*))?")


class Habits:
    """How a client goes about one call. By default it does what longrun tells it.

    Args:
        keyed: The share of calls that carry an idempotency key.
        wait: Sent as `Prefer: wait`. With 0, it sends `Prefer: respond-async`.
        hang_up: How long it waits for any answer.
        retries: How often it resends after a refusal, a hang-up or a lost connection.
        retry_every: The pause before that, in place of `Retry-After`.
        polls: Whether it follows a 202.
        poll_every: The pause between polls, in place of `Retry-After`.
        poll_wait: Sent as `Prefer: wait` with each poll.
        come_back: How long after its call it polls once more, and resends if it has a key.
        probes_expiry: Whether it polls just before and after `keep` and `remember` end.
    """

    def __init__(
        self,
        *,
        keyed: float = 1.0,
        wait: Time | None = None,
        hang_up: Time | None = None,
        retries: int = 3,
        retry_every: Time | None = None,
        polls: bool = True,
        poll_every: Time | None = None,
        poll_wait: Time = 0,
        come_back: Amount | None = None,
        probes_expiry: bool = False,
    ) -> None:
        self.keyed = number("keyed", keyed, 0, 1)
        self.wait = None if wait is None else int(number("wait", wait))
        self.hang_up = optional("hang_up", hang_up, 0.001)
        self.retries = whole("retries", retries, 0)
        self.retry_every = optional("retry_every", retry_every, 0.001)
        self.polls = polls
        self.poll_every = optional("poll_every", poll_every, 0.001)
        self.poll_wait = int(number("poll_wait", poll_wait))
        self.come_back = None if come_back is None else amount("come_back", come_back)
        self.probes_expiry = probes_expiry


class Traffic:
    """A group of accounts whose calls arrive at random.

    Args:
        name: Names the group in the report, and its accounts: "name-1", "name-2" and so on.
        rate: The calls of each account on average, such as "6/hour".
        accounts: How many there are, or their names.
        credentials: How many each account has. Each has its own address.
        to: One request or several, such as "POST /exports". By default, every job route.
        seconds: How long the handler works.
        steps: How many steps share that time. They matter on a resumable route.
        unrepeatable: How many of them, spread evenly, may not start twice.
        size: The bytes in its answer, which are rounded to two digits.
        statuses: What it answers, by weight: `{200: 99, "402 insufficient_credits": 1}`.
        headers: Sent with every request, for a limit whose `per` function reads them.
        start: When the calls begin.
        end: When they stop, if before the scenario does.
        daily_swing: How far the rate falls at midnight and rises at noon, from 0 to 1.
    """

    def __init__(
        self,
        name: str,
        rate: str,
        *,
        accounts: int | Iterable[str] = 1,
        credentials: int = 1,
        to: str | Iterable[str] = (),
        seconds: Amount = (0.1, 120),
        steps: int = 0,
        unrepeatable: int = 0,
        size: Amount = (200, 50_000),
        statuses: Mapping[int | str, float] | None = None,
        headers: Mapping[str, str] | None = None,
        habits: Habits | None = None,
        start: Time = 0,
        end: Time | None = None,
        daily_swing: float = 0.0,
    ) -> None:
        self.name = _name(name)
        parsed, *others = Limit(str(rate)).rates_for(None)
        if others or not parsed.count:
            raise ConfigError(f"traffic needs one rate above 0, such as '5/minute', not {rate!r}")
        self.per_second = parsed.per_second
        if isinstance(accounts, int | float):
            accounts = [f"{name}-{it + 1}" for it in range(whole("accounts", accounts, 1))]
        self.accounts = several("accounts", accounts, str)
        if not self.accounts:
            raise ConfigError("accounts must name at least one account")
        self.credentials = whole("credentials", credentials, 1)
        self.to = several("to", to, str)
        self.seconds = amount("seconds", seconds)
        count, once = whole("steps", steps, 0), whole("unrepeatable", unrepeatable, 0)
        if once > count:
            raise ConfigError(f"unrepeatable={once} is more than steps={count}")
        self.steps = tuple(it * once % count >= once for it in range(count))
        self.size = amount("size", size)
        self.statuses = {
            _outcome(status): number(f"the weight of status {status}", weight)
            for status, weight in (statuses or {200: 1}).items()
        }
        if not any(self.statuses.values()):
            raise ConfigError("statuses must give some status a weight above 0")
        self.headers = {
            name.lower().encode(): str(value).encode() for name, value in (headers or {}).items()
        }
        if not isinstance(habits, Habits | None):
            raise ConfigError(f"habits must be Habits(...), not {habits!r}")
        self.habits = habits or Habits()
        self.start = number("start", start)
        self.end = optional("end", end, self.start)
        self.daily_swing = number("daily_swing", daily_swing, 0, 1)


class Scenario:
    """Traffic and faults over a span of time, which begins at midnight.

    Args:
        duration: How long calls arrive. Those under way at its end are seen through.
        workers: The processes that share the store. Each request goes to one at random.
        about: One line on what it shows.
    """

    def __init__(
        self,
        name: str,
        duration: Time,
        traffic: Traffic | Iterable[Traffic],
        *,
        faults: Fault | Iterable[Fault] = (),
        workers: int = 2,
        about: str = "",
    ) -> None:
        self.name = _name(name)
        self.duration = number("duration", duration, 1)
        self.traffic = several("traffic", traffic, Traffic)
        if not self.traffic:
            raise ConfigError("traffic must have at least one Traffic(...)")
        self.faults = several("faults", faults, Fault)
        self.workers = whole("workers", workers, 1)
        self.about = about
        for fault in self.faults:
            if fault.worker is not None and fault.worker >= self.workers:
                raise ConfigError(
                    f"a fault strikes worker {fault.worker}, but workers={workers} "
                    f"numbers them from 0 to {workers - 1}"
                )

    def __repr__(self) -> str:
        return f"<Scenario {self.name}>"

    def scaled(self, load: float) -> "Scenario":
        """The same scenario with every rate multiplied by `load`."""
        factor, scaled = number("load", load, 1e-6), copy.copy(self)
        scaled.traffic = tuple(map(copy.copy, self.traffic))
        for traffic in scaled.traffic:
            traffic.per_second *= factor
        return scaled


def _name(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise ConfigError(f"the first argument must be a name, such as 'monday', not {value!r}")
    return value


def _outcome(status: int | str) -> tuple[int, str | None]:
    """A status code, and the `error` in the JSON that goes with it."""
    match = _OUTCOME.fullmatch(str(status).strip())
    if match is None:
        raise ConfigError(
            f"a status must be from 200 to 599, or text such as '402 no_credit', not {status!r}"
        )
    return int(match[1]), match[2]
