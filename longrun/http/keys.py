"""Finds a request's idempotency key."""

import re

from longrun.core.caller import Caller
from longrun.core.errors import InvalidKey
from longrun.core.idempotency import KEY_RULE, key_of_user, parse_key
from longrun.http.request import Request
from longrun.http.routes import Route

_TWO_KEYS = "The request has two different idempotency keys. Send one, in quotes if it has a comma."


def key_of(request: Request, caller: Caller, route: Route, pattern: re.Pattern[str] | None) -> str:
    """The key as stores know it, or an empty one."""
    key = ""
    for name in (b"idempotency-key", b"x-idempotency-key"):
        if (sent := request.header(name)) is None:
            continue
        text = sent.decode("latin-1")
        is_one = text.count('"') == 2 and text[0] == text[-1] == '"'
        for copy in [text] if is_one else text.split(request.between_repeats):
            key, other = parse_key(copy, pattern), key
            if other and other != key:
                raise InvalidKey(_TWO_KEYS)
    if not key and route.require_key:
        raise InvalidKey(f"This route needs an Idempotency-Key header: {KEY_RULE}. A UUID will do.")
    return key_of_user(caller.owner, key) if key and caller.user else key
