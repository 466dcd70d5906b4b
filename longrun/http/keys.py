"""Finds a request's idempotency key."""

import re

from longrun.core.caller import Caller
from longrun.core.errors import InvalidKey
from longrun.core.idempotency import KEY_RULE, key_of_user, parse_key
from longrun.http.forms import may_be_a_form
from longrun.http.request import Request
from longrun.http.routes import Route

_TWO_KEYS = "The request has two different idempotency keys. Send one, in quotes if it has a comma."


def key_of(request: Request, caller: Caller, route: Route, pattern: re.Pattern[str] | None) -> str:
    """The key as stores know it, or an empty one."""
    sent, also = request.header(b"idempotency-key"), request.header(b"x-idempotency-key")
    if sent is not None and also is None and "," not in (text := sent.decode("latin-1")):
        key = parse_key(text, pattern)
    else:
        copies = (copy for it in (sent, also) if it is not None for copy in _copies(request, it))
        key, *others = {parse_key(copy, pattern) for copy in copies} or [""]
        if others:
            raise InvalidKey(_TWO_KEYS)
    if not key and route.require_key and not may_be_a_form(request):
        raise InvalidKey(f"This route needs an Idempotency-Key header: {KEY_RULE}. A UUID will do.")
    return key_of_user(caller.owner, key) if key and caller.user else key


def _copies(request: Request, header: bytes) -> list[str]:
    text = header.decode("latin-1")
    is_one = text.count('"') == 2 and text[0] == text[-1] == '"'
    return [text] if is_one else text.split(request.between_repeats)
