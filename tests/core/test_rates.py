import pytest
from hypothesis import given
from hypothesis import strategies as st

from longrun import ConfigError
from longrun.core.rates import parse_rate
from longrun.core.token_bucket import FULL

UNITS = {"s": 1, "sec": 1, "second": 1, "min": 60, "minutes": 60, "h": 3600, "day": 86400}
PIECES = ["0", "5", "9" * 15, "1,000", ".", "/", " ", "per", "ms", "week", "-", "e9", "\u0665"]


@given(
    count=st.integers(1, 10**9),
    grouping=st.sampled_from(["", ",", "_"]),
    per=st.sampled_from(["/", " / ", " per ", "  requests per ", " every "]),
    periods=st.none() | st.integers(1, 999),
    unit=st.sampled_from(list(UNITS)),
    case=st.sampled_from([str.lower, str.upper, str.title]),
)
def test_every_spelling_gives_its_rate(count, grouping, per, periods, unit, case):
    rate = parse_rate(case(f" {count:{grouping}}{per}{periods or ''} {unit} "))
    assert (rate.count, rate.size, rate.period) == (count, count, (periods or 1) * UNITS[unit])


@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_any_text_is_a_rate_that_works_or_is_refused_by_name(text):
    try:
        rate = parse_rate(text)
    except ConfigError as error:
        assert "rate" in str(error)
    else:
        assert rate.take(FULL, 1, 1e9)[0].allowed


@pytest.mark.parametrize(
    "text",
    ["", "5", "0/s", "-5/s", "0.5/s", "5/0 s", "5/month", "5/s;9/h", "1,00/s", "1/999999 weeks"],
)
def test_what_is_not_a_rate_is_refused(text):
    with pytest.raises(ConfigError, match="rate"):
        parse_rate(text)
