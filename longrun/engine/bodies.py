"""Moves large answers to the store and back, a few pieces at a time."""

from msgspec.structs import replace

from longrun.core.errors import AnswerGone
from longrun.core.job_state import EXPIRED
from longrun.core.outcome import PIECE_BYTES, Answer, Blob, InBlob
from longrun.core.stored_job import Snapshot, Verdict
from longrun.engine.run import Run
from longrun.runtime.base import Runtime
from longrun.runtime.spool import read_piece
from longrun.stores.protocol import JobSteps

_BYTES_PER_TRIP = 4 * PIECE_BYTES


async def upload(runtime: Runtime, store: JobSteps, run: Run, answer: Answer) -> Answer | Verdict:
    """Put an answer's body in its job's blob, and return what to store with the job."""
    body = answer.body
    assert not isinstance(body, InBlob)
    stored = run.stream.full_pages * PIECE_BYTES if run.stream else 0
    for start in range(stored, len(body), _BYTES_PER_TRIP):
        offsets = range(start, min(start + _BYTES_PER_TRIP, len(body)), PIECE_BYTES)
        pieces = [await read_piece(runtime, body, offset) for offset in offsets]
        verdict = await store.append(
            runtime, run.claim, run.attempt, Blob.ANSWER, start // PIECE_BYTES, pieces
        )
        if verdict in (Verdict.LOST, Verdict.UNKNOWN):
            return verdict
    return replace(answer, body=InBlob(len(body)))


async def with_whole_body(store: JobSteps, runtime: Runtime, job: Snapshot) -> Snapshot:
    """Fetch all of a job's answer now, for a reader that cannot wait."""
    if job.answer is None or not isinstance(job.answer.body, InBlob):
        return job
    offsets = range(0, len(job.answer.body), PIECE_BYTES)
    try:
        body = b"".join([await download(store, runtime, job, at) for at in offsets])
    except AnswerGone:
        return replace(job, state=EXPIRED, answer=None)
    return replace(job, answer=replace(job.answer, body=body))


async def download(store: JobSteps, runtime: Runtime, job: Snapshot, offset: int) -> bytes:
    """Up to a piece of a job's body, from `offset` on."""
    assert job.answer is not None
    if not isinstance(job.answer.body, InBlob):
        return await read_piece(runtime, job.answer.body, offset)
    number, skipped = divmod(offset, PIECE_BYTES)
    for piece in await store.read_blob(runtime, job.claim, Blob.ANSWER, number, 1):
        return piece[skipped:]
    raise AnswerGone(f"The answer of job {job.claim.id} expired while it was being read.")
