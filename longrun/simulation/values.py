"""The numbers in a scenario: checked, and drawn at random."""

import math
from collections.abc import Callable, Iterable
from datetime import timedelta
from random import Random
from typing import TypeVar

from longrun import ConfigError

T = TypeVar("T")
Time = float | timedelta
Draw = Callable[[Random], float]
# One value; a (low, high) range, in which each doubling is as likely; or a function that draws.
Amount = Time | tuple[Time, Time] | Draw


def number(setting: str, value: object, least: float = 0.0, most: float = math.inf) -> float:
    """A `timedelta` counts as its seconds."""
    found = value.total_seconds() if isinstance(value, timedelta) else value
    if type(found) is bool or not isinstance(found, int | float) or not math.isfinite(found):
        raise ConfigError(f"{setting} must be a number, not {value!r}")
    if not least <= found <= most:
        span = f"{least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
        raise ConfigError(f"{setting} must be {span}, not {value!r}")
    return float(found)


def optional(setting: str, value: object, least: float = 0.0) -> float | None:
    return None if value is None else number(setting, value, least)


def whole(setting: str, value: object, least: int) -> int:
    if type(value) is not int or value < least:
        raise ConfigError(f"{setting} must be a whole number, {least} or more, not {value!r}")
    return value


def amount(setting: str, value: Amount) -> Draw:
    if callable(value):
        return lambda random: number(f"what {setting} draws", value(random))
    if not isinstance(value, tuple | list):
        fixed = number(setting, value)
        return lambda random: fixed
    if len(value) != 2:
        raise ConfigError(f"{setting} must be one value or (low, high), not {value!r}")
    low = number(f"the low end of {setting}", value[0], 1e-6)
    ratio = number(f"the high end of {setting}", value[1], low) / low
    return lambda random: low * math.pow(ratio, random.random())


def several(setting: str, value: T | Iterable[T], wanted: type[T]) -> tuple[T, ...]:
    """One item or a list of them."""
    is_list = isinstance(value, Iterable) and not isinstance(value, str)
    items = tuple(value) if is_list else (value,)  # type: ignore[arg-type]
    for item in items:
        if not isinstance(item, wanted):
            raise ConfigError(f"{setting} must list {wanted.__name__} values, but it has {item!r}")
    return items  # type: ignore[return-value]


def clock_time(seconds: float) -> str:
    """A moment of a run, such as 25:00:07.250."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
