"""How steps and their replies are written for `longrun.run`, in sql/trip.sql."""

import struct
from collections.abc import Collection, Sequence
from hashlib import blake2b
from zlib import crc32

import msgspec
from msgspec import Raw, Struct
from psycopg.pq.abc import PGresult

from longrun.core.idempotency import key_as_sent

LARGEST = (1 << 63) - 1  # Of a bigint. One argument beyond it would fail a whole trip.
_LOCKS = 1024
_ARRAY_HEADER = 20
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(tuple[float, float, list[Raw]]).decode
_length_at = struct.Struct("!i").unpack_from


class Step(Struct, gc=False):
    name: str
    arguments: tuple[object, ...] = ()
    locks: Collection[int] = ()
    data: bytes = b""


class Reply(Struct, gc=False):
    value: Raw
    data: bytes | None
    now: float
    lease_now: float


def escape(text: str) -> str:
    return text.encode("unicode_escape").decode()


def unescape(text: str) -> str:
    return text.encode().decode("unicode_escape") if "\\" in text else text


def digest(*names: str) -> str:
    """A uuid for some names, however long and whatever is in them."""
    return blake2b(ascii(names).encode(), digest_size=16).hexdigest()


def start_of_key_ref(key: str) -> str:
    """The same in every account and for every user, so that one index also finds a key anywhere."""
    return f"{crc32(key_as_sent(key).encode()):08x}"


def key_ref_of(namespace: str, account: str, key: str) -> str:
    return start_of_key_ref(key) + digest(namespace, account, key)[8:]


def account_lock(account: str) -> int:
    """Accounts share locks, since the server's table of them is small and the app needs it too."""
    return int(account[:4], 16) % _LOCKS


def limit_lock(ref: str) -> int:
    """Never an account's, which is held while a commit waits for the disk."""
    return _LOCKS + account_lock(ref)


def pack(
    namespace: bytes, now: float | None, lease_now: float | None, steps: Sequence[Step]
) -> list[bytes | None]:
    locks = sorted({lock for step in steps for lock in step.locks})
    return [
        namespace,
        None if now is None else b"%r" % now,
        None if lease_now is None else b"%r" % lease_now,
        b"{%b}" % _encode(locks)[1:-1],
        _encode([(step.name, len(step.data), *step.arguments) for step in steps]),
        b"".join([step.data for step in steps]),
    ]


def unpack(result: PGresult) -> list[Reply]:
    now, lease_now, values = _decode(result.get_value(0, 0) or b"")
    blobs, at, replies = result.get_value(0, 1) or b"", _ARRAY_HEADER, []
    for value in values:
        (size,) = _length_at(blobs, at)  # -1 for null.
        start, at = at + 4, at + 4 + max(size, 0)
        replies.append(Reply(value, None if size < 0 else blobs[start:at], now, lease_now))
    return replies
