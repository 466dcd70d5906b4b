"""When two requests are the same. The digests are part of the stored format."""

from hashlib import sha256
from operator import itemgetter
from urllib.parse import parse_qsl

from msgspec.msgpack import Encoder

from longrun.core.caller import Caller
from longrun.core.canonical_json import canonical_json
from longrun.core.idempotency import fingerprint_of
from longrun.core.outcome import PIECE_BYTES, Body
from longrun.core.patterns import split_path
from longrun.http.header_roles import lasting_cookies, roles_of
from longrun.http.multipart import digests_of_parts
from longrun.http.request import Request
from longrun.http.routes import Route
from longrun.runtime.forks import ForkSafeLock

# Parsing takes many times a body's size in memory, so a larger one compares byte for byte.
LARGEST_PARSED_BODY = 8 << 20
# Reducing more than this would hold up an event loop.
LARGEST_INLINE_BODY = 64 << 10

_pack = Encoder().encode
# Large documents take turns: the GIL would see to that anyway, and their memory would add up.
_LARGE_JSON = ForkSafeLock()


def digests_of(request: Request, caller: Caller, route: Route, body: Body) -> tuple[str, str, str]:
    """A claim's `fingerprint`, `sameness` and `twin`."""
    headers, header = request.by_name, request.by_name.get
    content_type = header(b"content-type") or b""
    media_type = content_type.partition(b";")[0].strip().lower()
    query = request.raw_query()
    head = (
        request.method,
        (header(b"host") or b"").lower().removesuffix(b":443").removesuffix(b":80"),
        canonical_path(request),
        canonical_query(query) if query else (),
        media_type,
        [*map(header, route.vary)],
    )
    as_sent, in_order = _reduce(body, media_type, content_type)
    fingerprint = sameness = fingerprint_of(_pack((*head, as_sent)))
    if in_order is not as_sent:
        sameness = fingerprint_of(_pack((*head, in_order)))
    if sent := request.rewritten_from():  # What was taken out of it may have picked a tenant.
        sameness = fingerprint_of(_pack((sameness, split_path(sent))))

    roles, cookie = roles_of(tuple(headers)), header(b"cookie")
    if cookie:
        cookie = request.site.framework.steady_cookies(cookie)
    names = roles.bound_to_a_key(caller)
    cookies = lasting_cookies(cookie, of_the_caller=True) if cookie and not caller.owner else []
    if names or cookies:
        sameness += fingerprint_of(_pack((names, [*map(header, names)], cookies)))
    if not caller.owner or not route.join:
        return fingerprint, sameness, ""

    # No key vouches that two requests are one, so all that lasts must be the same.
    lasting = (
        roles.lasting,
        [*map(header, roles.lasting)],
        (cookie and lasting_cookies(cookie)) or (),
    )
    twin = fingerprint_of(_pack((sameness, caller.credential_digest, caller.state, lasting)))
    return fingerprint, sameness, twin


def canonical_path(request: Request) -> bytes:
    return "/".join(split_path(request.mount() + request.path)).encode("utf-8", "surrogatepass")


def canonical_query(query: bytes) -> list[tuple[str, str]]:
    """In order of name. The order of one name's values may matter, and stays."""
    pairs = parse_qsl(query.decode("latin-1"), keep_blank_values=True, encoding="latin-1")
    return sorted(pairs, key=itemgetter(0))


def _reduce(body: Body, media_type: bytes, content_type: bytes) -> tuple[object, object]:
    """What stands for a body as it was sent, and for the same with a form's fields in order."""
    size = len(body)
    if media_type.endswith((b"/json", b"+json")):
        if size <= LARGEST_INLINE_BODY:
            body = canonical_json(body[:])
        elif size <= LARGEST_PARSED_BODY:
            with _LARGE_JSON.lock:
                body = canonical_json(body[:])
    elif media_type == b"application/x-www-form-urlencoded" and size <= PIECE_BYTES:
        # Not decoded, since curl gives this type to any body.
        fields = sorted(body[:].split(b"&"), key=lambda field: field.partition(b"=")[0])
        return _shorten(body), _shorten(b"&".join(fields))
    elif media_type.startswith(b"multipart/") and (both := digests_of_parts(content_type, body)):
        return both
    short = _shorten(body)
    return short, short


def _shorten(body: Body) -> bytes | str:
    if len(body) <= 256:
        return body[:]
    digest = sha256()
    for offset in range(0, len(body), PIECE_BYTES):
        digest.update(body[offset : offset + PIECE_BYTES])
    return digest.hexdigest()
