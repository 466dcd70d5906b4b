import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longrun import Caller, InvalidKey
from longrun.core.idempotency import parse_key

ALPHABET = string.ascii_letters + string.digits + string.punctuation.replace('"', "")
KEYS = st.text(ALPHABET, min_size=1, max_size=255)


@given(KEYS)
def test_a_key_is_read_bare_or_quoted(key):
    assert parse_key(key) == parse_key(f' "{key}"\t') == key


@given(KEYS, st.characters(exclude_characters=ALPHABET + ' \t"'), st.integers(0, 64))
def test_one_foreign_character_anywhere_spoils_a_key(key, foreign, at):
    with pytest.raises(InvalidKey, match="1 to 255"):
        parse_key(key[:at] + foreign + key[at:])


@pytest.mark.parametrize("text", ["", '""', "a b", "a" * 256, "a" * 8 + "\n", '"aaaaaaaa";v=1'])
def test_near_misses_are_refused(text):
    with pytest.raises(InvalidKey):
        parse_key(text)


def test_a_credential_is_known_only_together_with_its_account_and_never_shown():
    callers = [Caller("a", "bc"), Caller("ab", "c"), Caller("b", "bc")]
    assert len({it.credential_digest for it in callers}) == 3
    assert "bc" not in repr(callers[0])
    assert Caller(7, "") == Caller("7")
