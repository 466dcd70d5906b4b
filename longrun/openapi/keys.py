"""The `Idempotency-Key` header."""

import re

from longrun.core.idempotency import KEY_RULE, STATUSES_THAT_FREE_A_KEY
from longrun.http.routes import Route
from longrun.http.service import Longrun
from longrun.openapi.document import Json

# Flags, named and atomic groups, these anchors and possessive repeats: JSON Schema has none.
_ONLY_IN_PYTHON = re.compile(r"\(\?[^:=!<]|\\[AZzNU]|[*+?}]\+|\{,")


def key_parameter(longrun: Longrun, route: Route) -> Json:
    kind, own = route.kind, longrun.key_pattern
    rule = KEY_RULE if own is None else f"{KEY_RULE}, matching `{own}`"
    *others, last = map(str, sorted(STATUSES_THAT_FREE_A_KEY))
    pattern = "[!-~]+" if own is None or _ONLY_IN_PYTHON.search(own) else f"(?:{own})"
    return {
        "name": "Idempotency-Key",
        "in": "header",
        "required": route.require_key,
        "description": f"{rule}. For {kind.keep + kind.remember:.0f} s after the work ends, "
        "a repeat with the same key does not run it again. "
        f"After a {', '.join(others)} or {last}, the key is free for a retry.",
        "schema": {"type": "string", "minLength": 1, "maxLength": 255, "pattern": f"^{pattern}$"},
    }
