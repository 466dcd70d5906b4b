"""An answer, as a client understands it."""

from typing import cast

import msgspec

from longrun.stores import Answer

# The simulated handler signs its answers, which tells its 410 or 202 from longrun's own.
SIGNATURE = b"x-simulated-job"

ANSWERED = "answered"
REPLAYED = "replayed"
RUNNING = "running"
RATE_LIMITED = "Rate limit exceeded"


class Reply(msgspec.Struct, gc=False):
    status: int  # 0 where no answer came.
    outcome: str  # One of the names above, or longrun's error code.
    job_id: str = ""
    retry_after: float = 5.0
    signed_by: list[str] | None = None  # A job's id, and the attempt.
    size: int = 0


LOST = Reply(0, "connection_lost")
HUNG_UP = Reply(0, "hung_up")


class _Error(msgspec.Struct):
    error: str = ANSWERED


_decode_error = msgspec.json.Decoder(_Error).decode


def read_reply(answer: Answer, id_header: bytes) -> Reply:
    header, status = dict(answer.headers).get, answer.status
    job_id, signature = header(id_header, b"").decode(), header(SIGNATURE)
    if signature is not None:
        outcome = REPLAYED if header(b"idempotent-replayed") else ANSWERED
        return Reply(status, outcome, job_id, 5.0, signature.decode().split(" "), len(answer.body))
    outcome = RUNNING if status == 202 else _decode_error(cast(bytes, answer.body) or b"{}").error
    return Reply(status, outcome, job_id, float(header(b"retry-after", b"5")))
