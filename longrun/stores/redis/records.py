"""A job as the scripts store it. The order of the fields is that of `lua/job.lua`."""

import msgspec

from longrun.core.job_state import State
from longrun.core.record import Record


class _Stored(msgspec.Struct, array_like=True, gc=False):
    id: str
    kind: str
    route: str
    credential: str
    key: str
    fingerprint: str
    cancellable: bool
    keep: float
    remember: float
    state: State = State.RUNNING
    progress: str = ""
    stop_requested: bool = False
    position: float = 0
    started_at: float = 0
    ended_at: float = 0
    lease_until: float = 0
    watched: bool = False
    size: float = 0


pack = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[_Stored, float, float]).decode


def pack_claim(job: Record) -> bytes:
    return pack(
        _Stored(
            job.id, job.kind, job.route, job.credential, job.key, job.fingerprint,
            job.cancellable, job.keep, job.remember,
        )
    )  # fmt: skip


def unpack_job(account: str, packed: bytes) -> Record:
    it, now, lease_now = _decode(packed)
    job = Record(
        it.id, account, it.kind, it.route, it.credential, it.key, it.fingerprint,
        it.cancellable, it.keep, it.remember, it.state, it.progress.encode(), None,
        it.stop_requested, int(it.position), it.started_at, it.ended_at, it.lease_until,
    )  # fmt: skip
    return job.seen_at(now, lease_now)
