"""Checks for settings. Each returns the clean value, or raises an error that names the cure."""

import math
from datetime import timedelta

from longrun.core.errors import ConfigError

Duration = float | timedelta

# Stores count milliseconds and tokens in doubles, which must hold these exactly.
_LONGEST = 100 * 365 * 86400.0
LARGEST_COUNT = 10**15


def seconds(setting: str, value: object, *, may_be_zero: bool = False) -> float:
    if (type(value) is int or type(value) is float) and 0 < value <= _LONGEST:
        return float(value)  # The usual case first, since each call's `wait` comes through here.
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ConfigError(f"{setting} must be a number of seconds or a timedelta, not {value!r}")
    if not 0 <= value <= _LONGEST or (value == 0 and not may_be_zero):
        floor = "0 or more" if may_be_zero else "more than 0"
        raise ConfigError(f"{setting} must be {floor} seconds, up to 100 years, not {value!r}")
    return float(value)


def whole_seconds(setting: str, value: object) -> int:
    return math.ceil(seconds(setting, value, may_be_zero=True))


def count(setting: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= LARGEST_COUNT:
        raise ConfigError(f"{setting} must be a whole number from 1 to 10**15, not {value!r}")
    return value


def flag(setting: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ConfigError(f"{setting} must be True or False, not {value!r}")
    return value


def name(setting: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise ConfigError(f"{setting} must be a line of text, not {value!r}")
    return value.strip()


def choice(setting: str, value: object, *options: str) -> str:
    chosen = value.strip().lower() if isinstance(value, str) else None
    if chosen is None or chosen not in options:
        raise ConfigError(f"{setting} must be {' or '.join(map(repr, options))}, not {value!r}")
    return chosen


def optional_function(setting: str, value: object) -> None:
    if value is not None and not callable(value):
        raise ConfigError(f"{setting} must be a function or None, not {value!r}")
