import pytest
from hypothesis import given
from hypothesis import strategies as st

from longrun import ConfigError
from longrun.core.patterns import parse_pattern

PIECES = ["/", "/", "a", "{id}", "<int:id>", ":id", "*", "{", ">", " ", "POST ", "?", ",", "\n"]


@pytest.mark.parametrize(
    ("spellings", "meaning"),
    [
        (["POST /a/{id}", " post  //a/<int:id>/ ", "Post /a/:id", "POST /a/{n:int}"], "POST /a/{}"),
        (["/a/*", "/a/{p:path}", "/a/<path:p>", "/a/**"], "/a/*"),
        (["*", "/*"], "/*"),
        (["GET *", "GET /*"], "GET /*"),
        (["/v1/files:batch"], "/v1/files:batch"),
        (["/{id}:cancel", "/<id>:cancel", "/:id:cancel"], "/{}:cancel"),
        (["/a.{f}", "/a.{f:str}", "/a.<f>", "/a.<any(csv, json):f>", "/a.:f"], "/a.{}"),
        (["/{a:int}-{b}.csv/*", "/<int:a>-<slug:b>.csv/<path:p>", "/:a-:b.csv/*"], "/{}-{}.csv/*"),
    ],
)
def test_each_frameworks_spelling_means_the_same(spellings, meaning):
    assert {str(parse_pattern(it)) for it in spellings} == {meaning}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "exports",
        "PSOT /a",
        "POST/a",
        "/a/*/b",
        "/a*",
        "/a *",
        "/a?b=1",
        "/{id.csv",
        "/a.{}",
        "/{p:path}.csv",
        "/a.<path:p>",
        "/<path:p>/edit",
        "/a,/b",
        7,
    ],
)
def test_a_pattern_that_could_never_match_as_meant_is_refused(text):
    with pytest.raises(ConfigError, match="pattern"):
        parse_pattern(text)


@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_is_a_pattern_that_matches_something_or_is_refused(text):
    try:
        pattern = parse_pattern(text)
    except ConfigError as error:
        assert "pattern" in str(error)
    else:
        path = pattern.example()
        assert pattern.matches(pattern.method or "PUT", f"//{path}/")
        assert pattern.matches(pattern.method or "PUT", f"/{path}/more") == pattern.open_ended
