from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longrun.core.token_bucket import FULL, Rate

EPOCH = 1_900_000_000
RATES = st.builds(
    Rate,
    count=st.integers(1, 1000),
    period=st.sampled_from([1, 7, 60, 86400]),
    size=st.integers(3, 20),
    window=st.booleans(),
)
# Eighths of a second to wait, and then a cost.
HITS = st.lists(st.tuples(st.integers(0, 100), st.integers(1, 3)), min_size=10, max_size=50)


@given(st.integers(1, 100), st.sampled_from([1, 7, 60]), st.integers(3, 20), HITS)
def test_smooth_refill_agrees_with_exact_arithmetic(count, period, size, hits):
    rate, bucket, now, tokens = Rate(count, period, size), FULL, EPOCH, Fraction(size)
    for eighths, cost in hits:
        now += eighths / 8
        tokens = min(size, tokens + Fraction(eighths * count, 8 * period))
        decision, bucket = rate.take(bucket, cost, now)
        assert decision.allowed == (tokens >= cost)
        tokens -= cost * decision.allowed
        assert decision.remaining == int(tokens)
        assert decision.reset_at - now == pytest.approx((size - tokens) * period / count, abs=1e-5)


@given(RATES, HITS)
def test_a_refusal_names_the_shortest_wait_that_is_enough(rate, hits):
    bucket, now = FULL, EPOCH
    for eighths, cost in hits:
        now += eighths / 1000
        decision, bucket = rate.take(bucket, cost, now)
        if not decision.allowed:
            assert rate.take(bucket, cost, now + decision.retry_after)[0].allowed
            assert not rate.take(bucket, cost, now + decision.retry_after - 1e-4)[0].allowed
        assert rate.take(bucket, rate.size, decision.reset_at)[0].allowed


@given(RATES, st.integers(-(10**6), 10**6))
def test_no_step_of_the_clock_locks_a_caller_out_beyond_a_refill(rate, step):
    _, empty = rate.take(FULL, rate.size, EPOCH)
    decision, _ = rate.take(empty, rate.size, EPOCH + step)
    assert decision.retry_after <= rate.refill_time + 1e-6


@given(RATES)
def test_a_bucket_spent_under_a_larger_plan_is_merely_empty(rate):
    _, spent = Rate(10**6, 60, 10**6).take(FULL, 10**6, EPOCH)
    _, empty = rate.take(FULL, rate.size, EPOCH)
    assert rate.take(spent, 1, EPOCH) == rate.take(empty, 1, EPOCH)


def test_a_window_opens_with_its_first_token_and_refusals_do_not_move_it():
    rate, bucket, allowed = Rate(2, 60, 2, window=True), FULL, []
    for second in (10, 40, 41, 69, 70, 70, 129):
        decision, bucket = rate.take(bucket, 1, EPOCH + second)
        allowed.append(decision.allowed)
    assert allowed == [True, True, False, False, True, True, False]
