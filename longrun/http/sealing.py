"""Keeps stored requests and cookies from whoever can read or write the store."""

import os
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

from longrun.core.errors import ConfigError

Secret = str | bytes | Sequence[str | bytes]
_NONCE_BYTES = 12
_SHORTEST_SECRET = 16


def check_secrets(secret: object, setting: str = "secret") -> tuple[bytes, ...]:
    """The error never shows the value. An old secret may be short, since it seals nothing."""
    if secret is None:
        return ()
    secrets: Sequence[Any] = secret if isinstance(secret, list | tuple) else [secret]
    if not secrets or not all(it and isinstance(it, str | bytes) for it in secrets):
        raise ConfigError(
            "secret must be non-empty text or bytes, or a list of those with the newest first"
        )
    if len(secrets[0]) < _SHORTEST_SECRET:
        raise ConfigError(
            f"{setting} seals callers' credentials, and is short enough to guess: pass secret= "
            f"{_SHORTEST_SECRET} random characters or more, as from secrets.token_urlsafe()"
        )
    return tuple(
        it if isinstance(it, bytes) else it.encode("utf-8", "surrogatepass") for it in secrets
    )


class WrongSecret(Exception):
    """None of this process's secrets opens a piece."""


class Seal:
    """The first secret seals, and any opens. A piece opens only in its own job and place."""

    def __init__(self, secrets: Sequence[bytes]) -> None:
        # Here, since it is slow to import and many services seal nothing.
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        # A key of our own, since the app uses the same secret for other things.
        keys = (blake2b(it, digest_size=32, person=b"longrun request").digest() for it in secrets)
        self._ciphers = [AESGCM(key) for key in keys]
        self._refusal = InvalidTag

    def close(self, piece: bytes, job_id: str, number: int) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._ciphers[0].encrypt(nonce, piece, f"{job_id} {number}".encode())

    def open(self, piece: bytes, job_id: str, number: int) -> bytes:
        nonce, sealed = piece[:_NONCE_BYTES], piece[_NONCE_BYTES:]
        for cipher in self._ciphers:
            try:
                return cipher.decrypt(nonce, sealed, f"{job_id} {number}".encode())
            except self._refusal:
                continue
        raise WrongSecret
