"""A form's key: a field of its own, which counts together with the form's values."""

import os
import re
from collections.abc import Iterator
from hashlib import sha256
from itertools import islice
from operator import itemgetter
from urllib.parse import unquote_to_bytes

from msgspec import msgpack

from longrun.core.caller import Caller
from longrun.core.errors import InvalidKey
from longrun.core.idempotency import fingerprint_of, key_of_user, parse_key
from longrun.core.outcome import Body
from longrun.http.header_roles import roles_of
from longrun.http.multipart import fields_of, mentions
from longrun.http.request import Request
from longrun.http.routes import Route
from longrun.http.sameness import LARGEST_PARSED_BODY, canonical_path, digests_of

_FIELD = b"idempotency_key"
_CSRF_TOKEN = re.compile(rb"[cx]srf", re.IGNORECASE)
_FORM_TYPES = (b"application/x-www-form-urlencoded", b"multipart/form-data")
_MOST_FIELDS = 100_000
_NO_KEY = "This route needs an Idempotency-Key header, or a form field named idempotency_key."


class Html(str):
    """Text that is HTML already. Jinja and Django leave it unescaped too."""

    def __html__(self) -> str:
        return self


class _KeyField:
    """A form's hidden key field, with a new key each time. A template may call it or print it."""

    def __call__(self) -> str:
        return Html(f'<input type="hidden" name="idempotency_key" value="{os.urandom(16).hex()}">')

    __html__ = __str__ = __call__


key_field = _KeyField()


def may_be_a_form(request: Request) -> bool:
    if request.method in ("GET", "HEAD"):
        return _FIELD in request.raw_query()
    return (request.header(b"content-type") or b"").lower().startswith(_FORM_TYPES)


def key_and_digests(
    request: Request, caller: Caller, route: Route, key: str, body: Body
) -> tuple[str, tuple[str, str, str]]:
    """A claim's `key`, and its `fingerprint`, `sameness` and `twin`. A header's key comes first."""
    if not key and may_be_a_form(request):
        fields = [*islice(_fields(request, body), _MOST_FIELDS + 1)]
        sent = next((value for name, value, _ in fields if name == _FIELD and value), None)
        if sent is not None:
            if len(fields) > _MOST_FIELDS:
                raise InvalidKey(f"A form with a key may have {_MOST_FIELDS} fields at most.")
            # The values are part of the key, so that other values are new work and no conflict.
            values = _digest(request, caller, route, fields)
            key = f"{parse_key(sent.decode('latin-1'))[:200]}-{values}"
            return key_of_user(caller.owner, key) if caller.user else key, (values, values, "")
        if route.require_key:
            raise InvalidKey(_NO_KEY)
    if not key and not caller.owner:
        return "", ("", "", "")  # Nothing can ever repeat this request.
    return key, digests_of(request, caller, route, body)


def _fields(request: Request, body: Body) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Each field's name, its value if that is short, and what stands for the whole."""
    yield from _encoded_fields(request.raw_query(), b"in the URL")
    content_type = request.header(b"content-type") or b""
    media_type = content_type.partition(b";")[0].strip().lower()
    if media_type == b"multipart/form-data":
        if _FIELD in request.raw_query() or mentions(body, _FIELD):
            yield from fields_of(content_type, body)
    elif media_type == b"application/x-www-form-urlencoded" and len(body) <= LARGEST_PARSED_BODY:
        if _FIELD in (text := body[:]) or _FIELD in request.raw_query():
            yield from _encoded_fields(text, b"in the body")
    elif len(body):  # It cannot be read as a form, so a key in the URL must not vouch for it.
        yield b"", b"", os.urandom(16)


def _encoded_fields(text: bytes, place: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    for field in filter(None, text.replace(b"+", b" ").split(b"&", _MOST_FIELDS + 1)):
        name, _, value = map(unquote_to_bytes, field.partition(b"="))
        yield name, value, sha256(place + value).digest()


def _digest(
    request: Request, caller: Caller, route: Route, fields: list[tuple[bytes, bytes, bytes]]
) -> str:
    values = [(name, whole) for name, _, whole in fields if not _CSRF_TOKEN.search(name)]
    roles = roles_of(tuple(request.by_name))
    names = {b"host", *route.vary, *roles.bound_to_a_key(caller)}
    headers = [(name, request.header(name)) for name in sorted(names - {b"accept"})]
    values.sort(key=itemgetter(0))
    path = canonical_path(request), request.rewritten_from()
    return fingerprint_of(msgpack.encode((request.method, path, headers, values)))
