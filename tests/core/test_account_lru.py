from hypothesis import given
from hypothesis import strategies as st

from longrun.core.account_lru import AccountLru, Allowance

STEPS = st.lists(st.tuples(st.sampled_from(["add", "use", "discard"]), st.integers(0, 5)))


@given(STEPS)
def test_it_agrees_with_a_plain_list(steps):
    lru, order = AccountLru(), []
    for step, size in steps:
        was_there = size in order
        if step == "add" and not was_there:
            lru.add(str(size), size)
            order.append(size)
        elif step == "use":
            lru.use(str(size))
            order.sort(key=size.__eq__)
        elif step == "discard":
            lru.discard(str(size))
            order = [it for it in order if it != size]
        assert (len(lru), lru.size) == (len(order), sum(order))
        assert list(lru) == [str(it) for it in order]


def test_the_default_allowance_is_500_answers_and_1_gib():
    assert not Allowance().is_exceeded_by(500, 1 << 30)
    assert Allowance().is_exceeded_by(501, 0)
    assert Allowance().is_exceeded_by(2, (1 << 30) + 1)


def test_a_lone_answer_always_fits():
    assert not Allowance(size=10).is_exceeded_by(1, 11)
