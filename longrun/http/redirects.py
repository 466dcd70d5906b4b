"""Tells a router's redirect, which did no work, from a handler's."""

import re
from urllib.parse import quote, unquote, urljoin, urlsplit

from longrun.core.patterns import split_path
from longrun.core.record import Answer
from longrun.http.fingerprint import canonical_query
from longrun.http.request import Headers, Request

# Not 303, which says that the work is done.
REDIRECTS = frozenset({301, 302, 307, 308})
_NAMING_THE_HOST = (b"host", b"x-forwarded-host", b"forwarded")


def only_moves_slashes(request: Request, answer: Answer) -> bool:
    location = Headers(answer.headers).get("location")
    if not location:
        return False
    own_path = request.mount() + request.path
    try:
        host = urlsplit(location).hostname
        target = urlsplit(urljoin("http://host" + quote(own_path), location))
    except ValueError:
        return False
    path = unquote(target.path)
    # Behind a proxy an app may know neither its scheme, its port nor its prefix.
    return (
        path not in (own_path, request.path)
        and split_path(path) in (split_path(own_path), split_path(request.path))
        and canonical_query(target.query.encode("latin-1")) == canonical_query(request.raw_query())
        and (host is None or _is_own(host, request))
    )


def _is_own(host: str, request: Request) -> bool:
    named = b" ".join(filter(None, map(request.header, _NAMING_THE_HOST))).decode("latin-1").lower()
    return not named or f"[{host}]" in named or host in re.split(r'[\s,;=":]+', named)
