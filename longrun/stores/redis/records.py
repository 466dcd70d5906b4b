"""A job as the scripts store it. They name each field's place by its name in capitals."""

import msgspec

from longrun.core.claim import Claim
from longrun.core.job_state import State
from longrun.core.stored_job import Snapshot, StoredJob
from longrun.stores.answers import unpack_answer


class Record(msgspec.Struct, array_like=True, gc=False):
    id: str
    kind: str
    route: str
    owner: str
    key: str
    fingerprint: str
    cancellable: bool
    keep: float
    remember: float
    state: State = State.RUNNING
    progress: str = ""
    stop_requested: bool = False
    position: int = 0
    started_at: float = 0
    ended_at: float = 0
    alive_until: float = 0
    watched: bool = False
    size: int = 0
    format: int = 1
    sameness: str = ""
    twin: str = ""
    resume_within: float = 0
    attempt: int = 1
    taker: str = ""
    blob_bytes: int = 0
    has_on_end: bool = False
    end_due: float = -1  # Below 0 while nothing is owed.


_decode = msgspec.msgpack.Decoder(tuple[Record, float, float]).decode
decode_record = msgspec.msgpack.Decoder(Record).decode


def record_of(it: Claim, attempt: int = 1) -> Record:
    return Record(
        it.id, it.kind, it.route, it.owner, it.key, it.fingerprint, it.cancellable, it.keep,
        it.remember, format=2, sameness=it.sameness, twin=it.twin, resume_within=it.resume_within,
        attempt=attempt, has_on_end=it.has_on_end, end_due=0 if it.has_on_end else -1,
    )  # fmt: skip


def snapshot_of(account: str, packed: bytes, answer: bytes | None, origin: str = "") -> Snapshot:
    job, now, lease_now = job_of(account, packed, origin)
    return job.snapshot(now, lease_now, unpack_answer(answer))


def job_of(account: str, packed: bytes, origin: str = "") -> tuple[StoredJob, float, float]:
    """With the two clocks as the script read them."""
    it, now, lease_now = _decode(packed)
    claim = Claim(
        it.id, account, it.kind, it.route, it.owner, it.key, it.fingerprint, it.sameness, it.twin,
        it.cancellable, it.keep, it.remember, it.resume_within, it.has_on_end, origin,
    )  # fmt: skip
    job = StoredJob(claim, it.position, it.started_at, it.alive_until, it.state, it.attempt)
    job.progress, job.ended_at = it.progress.encode(), it.ended_at
    job.end_due = None if it.end_due < 0 else it.end_due
    return job, now, lease_now
