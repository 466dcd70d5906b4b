from datetime import timedelta

import limits
import pytest
from hypothesis import given
from hypothesis import strategies as st

from longrun import ConfigError
from longrun.core.rates import parse_rates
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
    (rate,) = parse_rates(case(f" {count:{grouping}}{per}{periods or ''} {unit} "))
    assert (rate.count, rate.size, rate.period) == (count, count, (periods or 1) * UNITS[unit])


@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_any_text_is_a_rate_that_works_or_is_refused_by_name(text):
    try:
        rates = parse_rates(text)
    except ConfigError as error:
        assert "rate" in str(error)
    else:
        assert all(it.take(FULL, 1, 1e9)[0].allowed == (it.count > 0) for it in rates)


def figures(rate):
    return [(it.count, it.period) for it in parse_rates(rate)]


FLASK_LIMITER_RATES = st.builds(
    "{0}{1}{0}{2}{0}{3}{0}{4}{5}{0}".format,
    st.sampled_from(["", " ", "\t "]),
    st.integers(0, 10**6),
    st.sampled_from(["/", "per", "PER"]),
    st.just("") | st.integers(1, 99),
    st.sampled_from(["second", "minute", "Hour", "day", "month", "YEAR"]),
    st.sampled_from(["", "s"]),
)


@given(st.lists(FLASK_LIMITER_RATES, min_size=1, max_size=4), st.sampled_from(",;|"))
def test_flask_limiters_rates_mean_what_they_do_there(rates, separator):
    text = separator.join(rates)
    theirs = [(it.amount, it.get_expiry()) for it in limits.parse_many(text)]
    assert figures(text) == list(dict.fromkeys(theirs))


@pytest.mark.parametrize(
    ("rate", "meaning"),
    [
        *((it, [(100, 300)]) for it in ["100/5m", "100/300s", "100/300", (100, 300)]),
        ((100, timedelta(minutes=5)), [(100, 300)]),
        ("1000/month", [(1000, 30 * 86400)]),
        ("1,000/day", [(1000, 86400)]),
        ("10/h,1,000/d", [(10, 3600), (1000, 86400)]),
        ("100/300,200/d", [(100, 300), (200, 86400)]),
    ],
)
def test_django_ratelimits_rates_and_commas(rate, meaning):
    assert figures(rate) == meaning


@pytest.mark.parametrize("zero", ["0/minute", (0, 60)])
def test_a_count_of_zero_refuses_everything_whatever_the_burst(zero):
    (rate,), bucket = parse_rates(zero, 5), FULL
    for now in (1e9, 1e9 + 1, 2e9):
        decision, bucket = rate.take(bucket, 1, now)
        assert (decision.allowed, decision.remaining, decision.retry_after) == (False, 0, 60)


def test_one_burst_cannot_size_several_buckets():
    with pytest.raises(ConfigError, match="its own Limit"):
        parse_rates("5/s;9/h", 3)


@pytest.mark.parametrize(
    "rate",
    [
        *["", "5", "5/", "-5/s", "0.5/s", "5/0 s", "5/moon", "1,00/s", "1/999999 weeks"],
        *["5/s;", ";5/s", "5/s;;9/h", "5/s 9/h", "5/;9/h", "5/1,000s"],
        *[5, None, (5,), (5, 0), (-1, 60), (False, 60), (1.5, 60), ("5", "60"), (5, [60])],
    ],
)
def test_what_is_not_a_rate_is_refused(rate):
    with pytest.raises(ConfigError, match="rate"):
        parse_rates(rate)
