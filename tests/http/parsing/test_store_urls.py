import pytest
from hypothesis import given
from hypothesis import strategies as st

from longrun import ConfigError
from longrun.stores import MemoryStore, Store, open_store

SCHEMES = ["memory", "sqlite", "redis", "rediss", "redis+cluster", "postgres", ""]
PIECES = [
    "/",
    "?",
    "&",
    "=",
    ":",
    "[",
    "%",
    "#",
    ",",
    "127.0.0.1",
    "99999",
    "max_bytes",
    "db",
    "\0",
]


@given(st.sampled_from(SCHEMES), st.lists(st.sampled_from(PIECES), max_size=6), st.booleans())
def test_any_url_is_a_store_or_is_refused_without_its_password(scheme, pieces, has_password):
    url = f"{scheme}://{'user:hunter2@' * has_password}{''.join(pieces)}"
    try:
        assert isinstance(open_store(url), Store)  # Nothing is opened before first use.
    except ConfigError as error:
        assert "hunter2" not in str(error)


@pytest.mark.parametrize("url", ["memory://", " MEMORY:/// ", "memory://?max_bytes=1_000"])
def test_a_url_may_be_typed_loosely(url):
    assert isinstance(open_store(url), MemoryStore)
