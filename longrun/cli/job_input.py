"""Ids and ages, as people type and paste them."""

import re

from longrun import ConfigError, JobNotFound, Jobs, Status

_ID_IN_URL = re.compile(r"(?:^|[/=])([0-9a-f]{32})(?=$|[/?&#])")
_SHORT_ID = re.compile(r"[0-9a-f]{6,31}")
_SEARCHED = 2000  # No store has an index for the start of an id.

_PART_OF_AGE = re.compile(r"([0-9]+(?:\.[0-9]+)?)\s*([a-z]+)[\s,]*")
_UNITS = {
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3600: "h hr hrs hour hours",
    86400: "d day days",
    604800: "w week weeks",
}
_SECONDS = {name: seconds for seconds, names in _UNITS.items() for name in names.split()}


def whole_id(service: Jobs, typed: str, account: str | None) -> str:
    """The id that `typed` is, holds as a URL, or is the start of."""
    text = typed.strip().lower()
    if ids := _ID_IN_URL.findall(text):
        return str(ids[-1])
    if not _SHORT_ID.fullmatch(text):
        raise JobNotFound(
            f"{typed[:64]!r} is not a job's id, its first 6 characters or more, or its URL. "
            "For a key, write longrun jobs --key KEY"
        )
    found = {
        job.id
        for status in (Status.RUNNING, None)  # One that hangs may be far from the newest.
        for job in service.search(account=account, status=status, limit=_SEARCHED)
        if job.id.startswith(text)
    }
    if len(found) > 1:
        raise ConfigError(f"several ids start with {text}: {', '.join(sorted(found))}")
    if not found:
        raise JobNotFound(f"no running or recent job's id starts with {text}: give the whole id")
    return found.pop()


def seconds_of(option: str, age: str | None) -> float | None:
    if age is None:
        return None
    text = age.strip().lower().removesuffix("ago")
    parts = _PART_OF_AGE.findall(text)
    is_age = not _PART_OF_AGE.sub("", text) and all(unit in _SECONDS for _, unit in parts)
    if is_age and (seconds := sum(float(count) * _SECONDS[unit] for count, unit in parts)):
        return seconds
    raise ConfigError(f"{option} takes an age such as 90s, 15 min, 1h30m or 2 days, not {age!r}")
