"""Tells a router's redirect, which did no work, from a handler's; and keeps links leading right."""

import re
from urllib.parse import quote, unquote, urljoin, urlsplit

from longrun.core.outcome import Answer
from longrun.core.patterns import split_path
from longrun.http.request import Headers, Request
from longrun.http.sameness import canonical_query

# Not 303, which says that the work is done.
REDIRECTS = frozenset({301, 302, 307, 308})
_RESENDS_THE_REQUEST = (307, 308)
_NAMING_THE_HOST = (b"host", b"x-forwarded-host", b"forwarded")
_NAMING_THE_SCHEME = (b"x-forwarded-proto", b"x-forwarded-scheme", b"forwarded", b"cf-visitor")
_LANGUAGE = re.compile(r"([a-z]{2}|ast|ckb|dsb|fil|hsb|kab|udm)([-_][a-z]{2,4}|-\d{3}){0,2}", re.I)


def leads_to_the_same_request(request: Request, answer: Answer) -> bool:
    """Whether a redirect only moves slashes, turns to HTTPS or adds a prefix."""
    location = Headers(answer.headers).get("location", "")
    try:
        given, target = urlsplit(location), urlsplit(urljoin(_own_url(request), location))
    except ValueError:
        return False
    # Behind a proxy an app may know neither its port nor its prefix.
    own_paths, path = (request.mount() + request.path, request.path), unquote(target.path)
    if path in own_paths:
        is_elsewhere = given.scheme == "https" and not is_secure(request)
    else:
        is_elsewhere = any(_only_adds_prefix(own, path, answer.status) for own in own_paths)
        is_elsewhere |= _only_adds_prefix(
            request.path, path.removeprefix(request.mount()), answer.status
        )
    return (
        is_elsewhere
        and canonical_query(target.query.encode("latin-1")) == canonical_query(request.raw_query())
        and (given.hostname is None or _is_own(given.hostname, request))
    )


def from_the_root(request: Request, link: bytes) -> bytes:
    """A link that leads from any path of the host to where it led from the request's."""
    try:
        text = link.decode("latin-1").strip()
        if not text or text.startswith("/") or urlsplit(text).scheme:
            return link
        resolved = urljoin(f"{_own_url(request)}?{request.raw_query().decode('latin-1')}", text)
    except ValueError:
        return link
    return b"/" + resolved.removeprefix("http://host").lstrip("/").encode("latin-1")


def _own_url(request: Request) -> str:
    return "http://host" + quote(request.mount() + request.path, "/:@!$&'()*+,;=", errors="replace")


def _only_adds_prefix(own: str, path: str, status: int) -> bool:
    before, after = split_path(own), split_path(path)
    added = len(after) - len(before)
    if added < 0 or after[added:] != before:
        return False
    # A handler that has done its work may well send a 302 from /exports to /done/exports.
    is_language = added == 1 and _LANGUAGE.fullmatch(after[0]) is not None
    return added == 0 or is_language or status in _RESENDS_THE_REQUEST


def is_secure(request: Request) -> bool:
    told = b" ".join(filter(None, map(request.header, _NAMING_THE_SCHEME)))
    return request.scheme() == "https" or b"https" in told.lower()


def _is_own(host: str, request: Request) -> bool:
    named = b" ".join(filter(None, map(request.header, _NAMING_THE_HOST))).decode("latin-1").lower()
    return not named or f"[{host}]" in named or host in re.split(r'[\s,;=":]+', named)
