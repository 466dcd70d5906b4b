"""Rates as people write them: "5/minute", "5 per min", "100/15 minutes", "100/day;10/hour"."""

import re
from functools import lru_cache

from longrun.core import checks
from longrun.core.errors import ConfigError
from longrun.core.token_bucket import Rate

_UNITS = {
    spelling: length
    for length, spellings in {
        0.001: "ms millisecond milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "m min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
        604800.0: "w wk wks week weeks",
        # As in Flask-Limiter, so that a limit that moves here stays the same.
        30 * 86400.0: "mo month months",
        360 * 86400.0: "y yr yrs year years",
    }.items()
    for spelling in spellings.split()
}
_RATE = re.compile(
    r"(?P<count>\d{1,16}|\d{1,3}(?:[,_]\d{3}){1,5}) ?(?:r|reqs?|requests?|calls?|tokens?)?"
    r" ?(?:/|per|an? |every|each|in ) ?(?=\w)(?P<periods>\d{1,9}(?:\.\d{1,9})?)? ?(?P<unit>[a-z]+)?"
    r"(?: ?[,;|] ?(?!$)|$)",
    re.ASCII,
)


def parse_rates(
    rate: object, burst: int | None = None, *, window: bool = False
) -> tuple[Rate, ...]:
    """The distinct rates in a text, as they are written, or the one of a `(count, seconds)`."""
    if isinstance(rate, str):
        return _parse_text(rate, burst, window)
    if isinstance(rate, tuple) and len(rate) == 2:
        return (_make_rate(rate, rate[0], rate[1], burst, window),)
    raise ConfigError(f"rate must be text such as '5/minute', or (count, seconds), not {rate!r}")


@lru_cache(maxsize=1024)
def _parse_text(text: str, burst: int | None, window: bool) -> tuple[Rate, ...]:
    words, at = " ".join(text.lower().split()), 0
    found: dict[tuple[int, float], None] = {}
    # From the left, so that a comma parts two rates only where the first is whole.
    while at < len(words) or not found:
        match = _RATE.match(words, at)
        if match is None or (unit := match["unit"] or "s") not in _UNITS:
            raise ConfigError(
                f"rate {text[:80]!r} is not understood: write it like '5/minute', "
                "'100/15 minutes' or '100/day;10/hour', in units from milliseconds to years"
            )
        count = int(match["count"].replace(",", ""))
        found[count, float(match["periods"] or 1) * _UNITS[unit]] = None
        at = match.end()
    if burst is not None and len(found) > 1:
        raise ConfigError(
            f"burst={burst} cannot size each bucket of the rate {text!r}: give each its own Limit"
        )
    return tuple(_make_rate(text, count, period, burst, window) for count, period in found)


def _make_rate(
    given: object, count: object, period: object, burst: int | None, window: bool
) -> Rate:
    period = checks.seconds(f"the period in rate {given!r}", period)
    if type(count) is int and count == 0:
        return Rate(
            0, period, 0, window=True
        )  # An empty window refuses all, for a period each time.
    count = checks.count(f"the count in rate {given!r}", count)
    rate = Rate(count, period, burst or count, window=window)
    checks.seconds(f"the time to refill burst={burst} at rate {given!r}", rate.refill_time)
    return rate
