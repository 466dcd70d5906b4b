import json
from decimal import Decimal

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from longrun.core.canonical_json import canonical_json

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


def exactly(document):
    return json.loads(document, parse_float=Decimal)


@given(VALUES)
def test_spacing_escapes_and_order_make_no_difference_and_the_value_survives(value):
    plain = json.dumps(value).encode()
    respelled = json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False).encode()
    assert canonical_json(plain) == canonical_json(respelled)
    assert exactly(canonical_json(plain)) == exactly(plain)


@given(st.integers(-(10**30), 10**30), st.integers(-100, 100))
@example(1, 64)
@example(1, 65)
@example(0, -1)
def test_a_number_has_one_spelling_and_is_never_rounded(digits, power):
    number = Decimal(f"{digits}e{power}")
    spellings = [f"{number:f}", f"{number:E}", f"{digits}.000e{power:+04}"]
    [canonical] = {canonical_json(it.encode()) for it in spellings}
    assert exactly(canonical) == number


@given(st.binary() | st.text('[]{}",:0-1e.\\u ').map(str.encode))
def test_any_bytes_keep_their_value_or_stay_as_they_are(document):
    canonical = canonical_json(document)
    assert canonical == document or exactly(canonical) == exactly(document)


@pytest.mark.parametrize(
    "document", [b"[ NaN]", b'[ "\\ud800"]', b'[ "\xff"]', b"[ 1" + b"1" * 5000]
)
def test_what_is_not_json_stays_as_it_is(document):
    assert canonical_json(document) == document


def test_values_of_different_types_stay_apart():
    documents = [b"1", b'"1"', b"true", b"[1]", b"0", b"false", b"null", b"[]", b"{}"]
    assert len(set(map(canonical_json, documents))) == len(documents)
