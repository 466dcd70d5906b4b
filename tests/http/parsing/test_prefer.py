import pytest
from hypothesis import given
from hypothesis import strategies as st

from longrun.http.prefer import parse_prefer

UNKNOWN = st.lists(
    st.sampled_from(
        [
            "",
            "return=minimal",
            'a="x, wait=1"',
            r'a="\", respond-async"',
            "a; wait=2",
            "=",
            "waits=3",
        ]
    ),
    max_size=3,
)


@given(
    seconds=st.integers(0, 10**20),
    spelling=st.sampled_from(["wait={}", 'Wait = "{}"', "WAIT={};a;b=c", 'wait=0{}\t; a=","']),
    respond_async=st.sampled_from(
        [None, "respond-async", "Respond-Async; a=b", 'respond-async=""']
    ),
    before=UNKNOWN,
    after=UNKNOWN,
)
def test_the_first_wait_is_found_among_any_others(seconds, spelling, respond_async, before, after):
    elements = [*before, spelling.format(seconds), *after, respond_async or "", "wait=77"]
    assert parse_prefer(" , ".join(elements).encode()) == (seconds, respond_async is not None)


@given(
    st.binary()
    | st.lists(st.sampled_from([b"wait", *(bytes([it]) for it in b'=",;\\ 5')])).map(b"".join)
)
def test_any_bytes_give_a_wait_within_bounds(header):
    assert 0 <= parse_prefer(header).cut(75, by_default=True) <= 75


@pytest.mark.parametrize(
    "header",
    [
        b"wait",
        b"wait=",
        b"wait=-1",
        b"wait=1.5",
        b"wait=1 2",
        b'wait="1',
        b"wait=\xb2",
        rb'wait="1\\0"',
    ],
)
def test_a_malformed_wait_is_ignored(header):
    assert parse_prefer(header).wait is None


def test_a_header_over_4096_bytes_is_ignored():
    assert parse_prefer(b"wait=5".ljust(4096)).wait == 5
    assert parse_prefer(b"wait=5".ljust(4097)).wait is None
