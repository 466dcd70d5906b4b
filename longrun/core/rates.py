"""Rates as people write them: "5/minute", "5 per min", "100/15 minutes"."""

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
    }.items()
    for spelling in spellings.split()
}
_RATE = re.compile(
    r"(?P<count>\d{1,16}|\d{1,3}(?:[,_]\d{3}){1,5}) ?(?:r|reqs?|requests?|calls?|tokens?)?"
    r" ?(?:/|per|an? |every|each|in ) ?(?P<periods>\d{1,9}(?:\.\d{1,9})?)? ?(?P<unit>[a-z]+)",
    re.ASCII,
)


@lru_cache(maxsize=1024)
def parse_rate(text: str, burst: int | None = None, *, window: bool = False) -> Rate:
    match = _RATE.fullmatch(" ".join(text.lower().split()))
    if match is None or match["unit"] not in _UNITS:
        raise ConfigError(
            f"rate {text[:80]!r} is not understood: write it like '5/minute' or '100/15 minutes', "
            "in seconds, minutes, hours, days or weeks"
        )
    count = checks.count(f"the count in rate {text!r}", int(match["count"].replace(",", "")))
    period = float(match["periods"] or 1) * _UNITS[match["unit"]]
    checks.seconds(f"the period in rate {text!r}", period)
    rate = Rate(count, period, burst or count, window=window)
    checks.seconds(f"the time to refill burst={burst} at rate {text!r}", rate.refill_time)
    return rate
