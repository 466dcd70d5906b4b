from unittest.mock import patch
from urllib.parse import quote, urlencode

from hypothesis import given
from hypothesis import strategies as st

from longrun import Caller, Route
from longrun.http.sameness import LARGEST_PARSED_BODY, digests_of
from longrun.wsgi.request import WsgiRequest

BOUNDARIES = st.text("abXY09'()+_-./:=?", min_size=1, max_size=20).map(lambda it: f"Q{it}".encode())
CONTENT = st.lists(st.sampled_from([b"\r\n", b"\r", b"--", b"\0", b"\1", b"a"]), max_size=8)
PARTS = st.lists(CONTENT.map(b"".join), min_size=1, max_size=3)
FIELDS = st.lists(st.tuples(st.sampled_from([b"a", b"b"]), CONTENT.map(b"".join)), max_size=4)
PAIRS = st.lists(st.tuples(st.sampled_from(["a", "b", "é &"]), st.text(max_size=2)), max_size=4)


def request_with(content_type=b"", query=b""):
    environ = {"CONTENT_TYPE": content_type.decode(), "QUERY_STRING": query.decode()}
    return WsgiRequest(None, environ, "POST", "/exports")


def fingerprint(request, body):
    return digests_of(request, Caller("acme", "token"), Route("/exports"), body)[0]


def of_form(boundary, fields, chunk_bytes, preamble=b""):
    """Its fingerprint and its sameness."""
    head = b'--%s\r\nContent-Disposition: form-data; name="%s"\r\n\r\n'
    parts = [head % (boundary, name) + value + b"\r\n" for name, value in fields]
    body = preamble + b"".join(parts) + b"--%s--\r\n" % boundary
    request = request_with(content_type=b'multipart/form-data; boundary="%s"' % boundary)
    with patch("longrun.http.multipart.PIECE_BYTES", chunk_bytes):
        return digests_of(request, Caller("acme", "token"), Route("/exports"), body)[:2]


def of_upload(boundary, parts, chunk_bytes):
    body = b"".join(b"--%s\r\n\r\n%s\r\n" % (boundary, part) for part in parts)
    request = request_with(content_type=b'multipart/mixed; BOUNDARY="%s"' % boundary)
    with patch("longrun.http.multipart.PIECE_BYTES", chunk_bytes):
        return fingerprint(request, body + b"--%s--\r\n" % boundary)


def of_query(query):
    return fingerprint(request_with(query=query.encode()), b"")


@given(BOUNDARIES, BOUNDARIES, PARTS, st.integers(1, 40))
def test_neither_the_boundary_nor_where_chunks_end_matters(first, second, parts, chunk_bytes):
    assert of_upload(first, parts, chunk_bytes) == of_upload(second, parts, 1 << 20)


@given(BOUNDARIES, PARTS, PARTS, st.integers(1, 40))
def test_different_parts_differ(boundary, parts, others, chunk_bytes):
    same = of_upload(boundary, parts, chunk_bytes) == of_upload(boundary, others, chunk_bytes)
    assert same == (parts == others)


@given(BOUNDARIES, FIELDS, st.sampled_from([b"", b"\r\n", b"hi\r\n"]), st.integers(1, 40))
def test_a_form_is_the_same_as_its_fields_in_order_of_name(boundary, fields, preamble, chunk_bytes):
    in_order = sorted(fields, key=lambda field: field[0])
    as_sent, sameness = of_form(boundary, fields, chunk_bytes, preamble)
    assert sameness == of_form(b"other", in_order, 1 << 20, preamble)[0]
    assert (as_sent == sameness) == (fields == in_order)


def test_content_cannot_pass_for_a_boundary():
    assert of_upload(b"Q", [b"a", b"b"], 99) != of_upload(b"Q", [b"a\0\1\r\n\r\nb"], 99)


@given(PAIRS, st.data())
def test_only_the_order_of_one_names_values_matters_in_a_query(pairs, data):
    def by_name(pairs):
        return {name: [value for own, value in pairs if own == name] for name, _ in pairs}

    shuffled = data.draw(st.permutations(pairs))
    same = of_query(urlencode(pairs)) == of_query(urlencode(shuffled, quote_via=quote))
    assert same == (by_name(pairs) == by_name(shuffled))


def test_bytes_that_are_not_utf_8_stay_apart_in_a_query():
    assert of_query("a=%fe") != of_query("a=%ff") == of_query("a=%FF")


def test_json_is_respelled_up_to_its_stated_size():
    request = request_with(content_type=b"application/problem+json")
    small, largest, too_large = (
        fingerprint(request, b"[1]".ljust(size))
        for size in (3, LARGEST_PARSED_BODY, LARGEST_PARSED_BODY + 1)
    )
    assert small == largest != too_large
