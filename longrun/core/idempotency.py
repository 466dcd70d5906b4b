"""The idempotency rules: what a key looks like, whose it is, and what frees it."""

import re
from hashlib import blake2s

from longrun.core.errors import ConfigError, InvalidKey

KEY_RULE = "1 to 255 visible ASCII characters"
_match_key = re.compile(r'[ \t]*(?:"([!-~]{1,255})"|([!#-~][!-~]{0,254}))[ \t]*').fullmatch

# Each of these says "not now" or "not you" rather than "done", so a retry must be able to run.
STATUSES_THAT_FREE_A_KEY = frozenset({401, 403, 409, 429, 503})


def parse_key(text: str, pattern: re.Pattern[str] | None = None) -> str:
    """The key in `text`, which may stand in double quotes."""
    match = _match_key(text)
    if match is None:
        raise InvalidKey(f"An idempotency key must be {KEY_RULE}. A UUID will do.")
    key = match[1] or match[2]
    if pattern is not None and not pattern.fullmatch(key):
        raise InvalidKey(f"An idempotency key must match {pattern.pattern} here.")
    return key


def compile_key_pattern(pattern: object) -> re.Pattern[str] | None:
    text = pattern.pattern if isinstance(pattern, re.Pattern) else pattern
    try:
        if isinstance(text, str) and text:
            return pattern if isinstance(pattern, re.Pattern) else re.compile(text)
    except re.error as error:
        raise ConfigError(f"key_pattern {pattern!r} is no regular expression: {error}") from None
    if pattern is not None:
        raise ConfigError(f"key_pattern must be like '[a-z0-9-]{{8,64}}', not {pattern!r}")
    return None


def key_of_user(user_digest: str, key: str) -> str:
    """A user's key among the account's. No key has a space, so none can pass for this."""
    return f"{user_digest} {key}"


def key_as_sent(stored: str) -> str:
    return stored.rpartition(" ")[2]


def fingerprint_of(request: bytes) -> str:
    """A digest of the canonical form of a request."""
    return blake2s(request).hexdigest()[:32]
