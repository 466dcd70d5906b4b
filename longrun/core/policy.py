"""What an app declares: kinds of job, rate limits and shared pools."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

from longrun.core import checks
from longrun.core.caller import Caller
from longrun.core.checks import Duration
from longrun.core.errors import ConfigError
from longrun.core.patterns import Pattern, parse_patterns
from longrun.core.rates import parse_rates
from longrun.core.token_bucket import Charge, Rate

RateText = str | tuple[int, float]  # "5/minute", or a count and its seconds.

_RESUME_WITHIN = 600.0


class Kind:
    """A class of jobs that share a cap and a lifetime.

    Args:
        max_running: How many an account may run at once, over all processes. Each may hold a
            database connection.
        keep: How long an answer is kept after its job ends.
        remember: How much longer the job and its key are known. After that, the key runs again.
        cancellable: Whether callers may stop a job. Leave it off where half the work does harm.
        timeout: When to stop a job that is still running.
        resumable: Whether the handler may be run again from the top, by another worker, after a
            deploy or a crash. See `step`.
        on_end: Called with the ended `Job`, at least once, however it ended. Sync or async.
    """

    def __init__(
        self,
        name: str,
        *,
        max_running: int = 10,
        keep: Duration = 3600,
        remember: Duration = 86400,
        cancellable: bool = False,
        timeout: Duration | None = None,
        resumable: bool = False,
        on_end: Callable[[Any], object] | None = None,
    ) -> None:
        self.name = checks.name("a Kind's name", name)
        self.max_running = checks.count("max_running", max_running)
        self.keep = checks.seconds("keep", keep)
        self.remember = checks.seconds("remember", remember, may_be_zero=True)
        self.cancellable = checks.flag("cancellable", cancellable)
        self.timeout = None if timeout is None else checks.seconds("timeout", timeout)
        self.resumable = checks.flag("resumable", resumable)
        checks.optional_function("on_end", on_end)
        self.on_end = on_end
        self.can_be_stopped = self.cancellable or self.timeout is not None
        # The last fields of a `Claim`.
        self.terms = (
            self.cancellable, self.keep, self.remember,
            _RESUME_WITHIN if resumable else 0.0, on_end is not None,
        )  # fmt: skip

    def __repr__(self) -> str:
        derived = ("can_be_stopped", "terms")
        settings = (f"{name}={it!r}" for name, it in vars(self).items() if name not in derived)
        return f"Kind({', '.join(settings)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kind) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.name)


class Limit:
    """A token bucket for each credential, account or address.

    Args:
        rate: Such as "5/minute"; or a function from the `Caller` (`None` for a stranger) to a
            rate, or to `None` for no limit.
        per: "credential", "account" or "ip"; or a function from the request to the name of its
            bucket, or to `None` for no limit.
        on: The patterns that share the bucket. By default, every request.
        exempt: Patterns to leave out.
        burst: The size of the bucket, where it differs from the rate's count.
        refill: "smooth" returns tokens one by one, "window" all together.
        cost: The tokens that one request takes.
        name: Names the bucket. Limits of one name share it.
    """

    def __init__(
        self,
        rate: RateText | Callable[[Caller | None], RateText | None],
        *,
        per: str | Callable[[Any], object] = "credential",
        on: str | Iterable[str] | None = None,
        exempt: str | Iterable[str] = (),
        burst: int | None = None,
        refill: str = "smooth",
        cost: int = 1,
        name: str | None = None,
    ) -> None:
        self.rate = rate
        self.per = (
            per if callable(per) else checks.choice("per", per, "credential", "account", "ip")
        )
        self.on = () if on is None else _some_patterns(on)
        self.exempt = parse_patterns("exempt", exempt)
        self.burst = None if burst is None else checks.count("burst", burst)
        self.refill = checks.choice("refill", refill, "smooth", "window")
        self.cost = checks.count("cost", cost)
        self._rates = () if callable(rate) else self._parse(rate)
        self.fixed_rate = self._rates[-1] if self._rates else None  # Of several, the slowest.
        self.needs_caller = callable(rate) or self.per in ("credential", "account")
        if name is not None:
            self.name = checks.name("a Limit's name", name)
        elif self.fixed_rate is None or callable(per):
            raise ConfigError("a Limit whose rate or per is a function needs name='...' as well")
        else:
            self.name = f"{', '.join(map(_words_for, self._rates))} per {self.per}{_on(self.on)}"
        self.fixed_charges = self._charges(self._rates, self.cost)

    def __repr__(self) -> str:
        return f"<Limit {self.name}>"

    def placed(self, on: Iterable[Pattern], name: str) -> "Limit":
        """The same limit on other patterns."""
        limit = copy.copy(self)
        limit.on, limit.name = tuple(on), name
        limit.fixed_charges = limit._charges(self._rates, self.cost)
        return limit

    def rates_for(self, caller: Caller | None) -> tuple[Rate, ...]:
        """From the fastest to the slowest; none where the limit is skipped."""
        if not callable(self.rate):
            return self._rates
        chosen = self.rate(caller)
        return () if chosen is None else self._parse(chosen)

    def charges(self, caller: Caller | None, cost: int | None = None) -> tuple[Charge, ...]:
        """What one request takes. Without a `cost`, these are the `fixed_charges`, if any."""
        rates = self.rates_for(caller)
        if cost is not None:
            _check_cost(cost, rates)
        return self._charges(rates, cost or self.cost)

    def _charges(self, rates: tuple[Rate, ...], cost: int) -> tuple[Charge, ...]:
        if len(rates) == 1:
            return ((self.name, rates[0], cost),)
        return tuple((f"{self.name}\t{_words_for(rate)}", rate, cost) for rate in rates)

    def _parse(self, given: object) -> tuple[Rate, ...]:
        rates = parse_rates(given, self.burst, window=self.refill == "window")
        _check_cost(self.cost, rates)
        return tuple(sorted(rates, key=lambda rate: (-rate.per_second, -rate.size)))


class Capacity:
    """A pool of slots that all accounts share. A request holds one until its work ends.

    Args:
        on: The patterns that share the pool, job routes or not.
        error: The `error` of the 429 that a full pool answers.
        retry_after: Its `Retry-After`.
    """

    def __init__(
        self,
        slots: int,
        *,
        on: str | Iterable[str],
        error: str = "capacity_busy",
        retry_after: Duration = 10,
    ) -> None:
        self.slots = checks.count("slots", slots)
        self.on = _some_patterns(on)
        self.error = checks.name("error", error)
        self.retry_after = checks.whole_seconds("retry_after", retry_after)
        # Without `slots`, so that processes still share the pool while a deploy resizes it.
        self.name = f"{self.error}{_on(self.on)}"

    def __repr__(self) -> str:
        return f"<Capacity of {self.slots}: {self.name}>"


def _check_cost(cost: object, rates: tuple[Rate, ...]) -> None:
    tokens = checks.count("cost", cost)
    for rate in rates:
        if tokens > rate.size > 0:
            raise ConfigError(
                f"cost={cost} could never be paid from a bucket of {rate.size}: "
                "lower the cost, or raise the rate or burst"
            )


def _words_for(rate: Rate) -> str:
    return f"{rate.count}/{rate.period:.12g}s"


def _some_patterns(on: object) -> tuple[Pattern, ...]:
    patterns = parse_patterns("on", on)
    if not patterns:
        raise ConfigError("on must name at least one pattern; '/*' is every request")
    return patterns


def _on(patterns: tuple[Pattern, ...]) -> str:
    return f" on {', '.join(sorted(set(map(str, patterns))))}" if patterns else ""
