import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from longrun import ConfigError, Decision, Limit, Limiter
from longrun.stores import MemoryStore
from tests.http.harness import on_memory

FIVE = Limit("5/minute")


def test_a_decision_has_its_figures(limiter, clock):
    now = clock.now()
    assert limiter.hit(FIVE, "acme", cost=4) == Decision(True, 5, 1, 0, now + 48)
    refusal = limiter.hit(Limit("5 per min"), "acme", cost=3)
    assert (refusal.allowed, refusal.remaining) == (False, 1)
    assert (refusal.retry_after, refusal.reset_at - now) == pytest.approx((24, 48))
    assert limiter.hit(FIVE, 7).remaining == limiter.hit(FIVE, "7").remaining + 1 == 4


def test_acquire_waits_for_a_token_unless_that_would_take_too_long(limiter, clock, later):
    limiter.acquire(FIVE, "acme", cost=5)
    assert not limiter.acquire(FIVE, "acme", timeout=11).allowed
    waiting = later(limiter.acquire, FIVE, "acme")
    clock.sit_out(12)
    assert waiting.result().allowed


def test_callers_at_once_never_overdraw_a_bucket(limiter):
    with ThreadPoolExecutor(8) as threads:
        decisions = threads.map(limiter.hit, [Limit("40/hour")] * 100, ["acme"] * 100)
        assert sorted(it.remaining for it in decisions if it.allowed) == list(range(40))


@on_memory
def test_a_function_gives_the_subjects_rate_or_none(limiter):
    plan = Limit(lambda caller: {"free": "1/hour"}.get(caller.account), name="plan")
    subjects = ["free", "free", "paid", "paid"]
    assert [limiter.hit(plan, it).allowed for it in subjects] == [True, False, True, True]


@on_memory
def test_wrong_arguments_are_named(limiter):
    for text, arguments in [
        ("limit", ("5/minute", "acme")),
        ("subject", (FIVE, None)),
        ("subject", (FIVE, "")),
        ("cost", (FIVE, "acme", 0)),
        ("never be paid", (FIVE, "acme", 6)),
    ]:
        with pytest.raises(ConfigError, match=text):
            limiter.hit(*arguments)


def test_a_million_strangers_neither_reset_a_busy_bucket_nor_stay_in_memory(clock):
    slow = Limit("1/hour", burst=5)
    with Limiter(MemoryStore(), clock=clock) as limiter:
        before = sys.getallocatedblocks()
        for hour in range(50):
            assert limiter.hit(slow, "busy", cost=1 if hour else 5).allowed
            for stranger in range(20_000):
                limiter.hit(slow, f"{hour}.{stranger}")
            assert not limiter.hit(slow, "busy").allowed
            # Two blocks each, and only those seen within two refills of the whole bucket.
            assert sys.getallocatedblocks() - before < 2 * 20_000 * 13
            clock.advance(3600)
        clock.advance(5 * 3600)
        assert sys.getallocatedblocks() - before < 10_000
