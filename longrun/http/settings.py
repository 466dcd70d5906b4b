"""The settings of the HTTP flow, checked."""

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from msgspec import Struct

from longrun.core import checks
from longrun.core.checks import Duration
from longrun.core.errors import ConfigError
from longrun.core.patterns import ANY_SEGMENT, Pattern, parse_pattern
from longrun.core.policy import Capacity, Kind, Limit
from longrun.http.identity import HEADER_NAME, is_async
from longrun.http.request import Request
from longrun.http.routes import Route
from longrun.http.visitors import SEE_PROGRESS, visitor_of

T = TypeVar("T")

# gunicorn's default worker is killed after 30 s in one request.
LONGEST_BLOCKING_WAIT = 20.0


class Wait(Struct, frozen=True):
    """The longest that a request is held."""

    usual: float
    blocking: float  # On a server that answers nobody else meanwhile.

    def longest_for(self, request: Request) -> float:
        return self.blocking if request.waits_block_others else self.usual

    @classmethod
    def of(cls, setting: str, value: Duration | None, default: float, deadline: float) -> "Wait":
        if value is None:
            usual = min(default, deadline * 5 / 6)
            return cls(usual, min(usual, LONGEST_BLOCKING_WAIT))
        chosen = checks.seconds(setting, value, may_be_zero=True)
        if chosen > deadline:
            raise ConfigError(
                f"{setting}={chosen:g} is past deadline={deadline:g}, when every request must have "
                f"its answer: shorten {setting}, or raise deadline if your proxy allows"
            )
        return cls(chosen, chosen)


class HttpSettings(Struct, frozen=True):
    wait: Wait
    poll_wait: Wait
    deadline: float
    grace: float
    max_request_bytes: int
    key_pattern: re.Pattern[str] | None
    time_for_a_claim: float
    page_wait: float
    page: Callable[[Any], str | None] | None

    def hold_for(self, request: Request, wait: float) -> float:
        """A person's wait is cut short, since a page can show them progress."""
        return self.page_wait if visitor_of(request) in SEE_PROGRESS else wait


def check_jobs_path(jobs_path: object) -> Pattern:
    is_path = isinstance(jobs_path, str) and jobs_path.strip().startswith("/")
    try:
        pattern = parse_pattern(jobs_path) if is_path else None
    except ConfigError:
        pattern = None
    if not pattern or not pattern.segments or pattern.open_ended or ANY_SEGMENT in str(pattern):
        raise ConfigError(f"jobs_path must be a plain path such as '/jobs', not {jobs_path!r}")
    return Pattern(None, pattern.segments, open_ended=True)


def check_header_prefix(prefix: object) -> str:
    if not isinstance(prefix, str) or not HEADER_NAME.fullmatch(prefix.strip() + "Job-Id"):
        raise ConfigError(
            f"header_prefix must be the start of a header's name, such as 'X-', not {prefix!r}"
        )
    prefix = prefix.strip()
    return prefix + "-" if prefix[-1:].isalnum() else prefix


def distinct_routes(given: Iterable[Route], jobs_path: Pattern) -> tuple[Route, ...]:
    routes = _all_of("routes", given, Route, "Route('POST /exports')")
    names: set[str] = set()
    kinds: dict[str, Kind] = {}
    for route in routes:
        if route.name in names:
            raise ConfigError(f"routes has '{route.name}' twice, or beside its as_job: keep one")
        names.add(route.name)
        if route.pattern.segments[: len(jobs_path.segments)] == jobs_path.segments:
            raise ConfigError(
                f"the route '{route.name}' lies under jobs_path, which is longrun's: "
                "set jobs_path to a path that the app does not use"
            )
        if kinds.setdefault(route.kind.name, route.kind) != route.kind:
            raise ConfigError(
                f"routes has two different kinds named '{route.kind.name}': "
                "share one Kind, or rename one"
            )
    return routes


def distinct_limits(given: Iterable[Limit | Capacity]) -> tuple[Limit | Capacity, ...]:
    limits = _all_of("limits", given, (Limit, Capacity), "Limit('5/minute')")
    shapes: dict[tuple[type, str], object] = {}
    for limit in limits:
        if isinstance(limit, Capacity):
            shape: object = (limit.slots, limit.retry_after)
        elif is_async(limit.rate) or is_async(limit.per):
            raise ConfigError(f"rate and per of the limit '{limit.name}' may not be async")
        else:
            rate = limit.fixed_rate
            shape = (rate.count, rate.period, rate.size, rate.window, limit.per) if rate else None
        if shapes.setdefault((type(limit), limit.name), shape) != shape:
            raise ConfigError(
                f"limits has two of the name '{limit.name}' that differ but would share "
                "their count: keep one, or give each its own name"
            )
    return limits


def _all_of(
    setting: str, given: Iterable[T], wanted: type | tuple[type, ...], example: str
) -> tuple[T, ...]:
    items = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    for item in items:
        if not isinstance(item, wanted):
            raise ConfigError(f"{setting} must be a list such as [{example}], but it has {item!r}")
    return items  # type: ignore[return-value]
