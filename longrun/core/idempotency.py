"""The idempotency rules: what a key looks like, who may join a job, and what frees a key."""

import re
from hashlib import blake2s

from longrun.core.errors import InvalidKey
from longrun.core.record import Record

KEY_RULE = "8 to 64 characters of A-Z, a-z, 0-9, _ and -"
_match_key = re.compile(r'[ \t]*("?)([A-Za-z0-9_-]{8,64})\1[ \t]*').fullmatch

# Each of these says "not now" rather than "done", so a retry must be able to run.
STATUSES_THAT_FREE_A_KEY = frozenset({401, 409, 429, 503})


def parse_key(text: str) -> str:
    """The key in `text`, which may stand in double quotes."""
    match = _match_key(text)
    if match is None:
        raise InvalidKey(f"An idempotency key must be {KEY_RULE}. A UUID will do.")
    return match[2]


def fingerprint_of(request: bytes) -> str:
    """A digest of the canonical form of a request."""
    return blake2s(request).hexdigest()[:32]


def twin_of(job: Record) -> str:
    """What a keyless request must share with a running job to join it; empty if none may.

    Callers without a credential may be strangers, so they never share work by accident.
    """
    return job.credential and job.credential + job.fingerprint


def is_repeat(request: Record, earlier: Record) -> bool:
    """Whether a request may have the answer of the job that holds its key."""
    return request.fingerprint == earlier.fingerprint
