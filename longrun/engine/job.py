"""A job as callers without HTTP see it, and the JSON in which its values travel."""

import json
from typing import Any

from longrun.core.errors import NoResult
from longrun.core.job_state import COMPLETED, STATUS_OF, State, Status
from longrun.core.record import Answer, Record
from longrun.engine.progress import Progress, decode_progress

_JSON = [(b"content-type", b"application/json")]
_BYTES = [(b"content-type", b"application/octet-stream")]

# The standard encoder refuses a date, a set or NaN. Faster ones would quietly change them.
encode_json = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode
_decode_json = json.JSONDecoder().decode

WHY_NO_ANSWER = {
    State.RUNNING: "The job is still running.",
    State.CRASHED: "The job raised an error before its answer was whole. It may be partly done.",
    State.TOO_LARGE: "The job ran, but its answer is too large to keep. Ask for less at a time.",
    State.TIMED_OUT: "The job was stopped at its time limit. It may be partly done.",
    State.CANCELLED: "The job was cancelled. It may be partly done.",
    State.INTERRUPTED: "The process that ran the job died or was stopped. It may be partly done.",
    State.EXPIRED: "The job has ended, and its answer is no longer kept.",
}


def answer_of(result: object) -> Answer:
    if result is None:
        return Answer(200, _JSON, b"null")
    if isinstance(result, bytes | bytearray | memoryview):
        return Answer(200, _BYTES, bytes(result))
    try:
        return Answer(200, _JSON, encode_json(result).encode())
    except (TypeError, ValueError) as error:
        raise TypeError(f"a job's result must be a JSON value or bytes: {error}") from None


def failure_of(error: Exception) -> Answer:
    message = f"{type(error).__name__}: {error}"[:2000]
    return Answer(500, _JSON, encode_json({"error": "job_failed", "message": message}).encode())


class Job:
    """A job at the moment when it was fetched. `get` fetches it anew."""

    __slots__ = ("_record",)

    def __init__(self, record: Record) -> None:
        self._record = record

    def __repr__(self) -> str:
        return f"<Job {self.id} of kind {self.kind!r}: {self.status}>"

    @property
    def id(self) -> str:
        return self._record.id

    @property
    def kind(self) -> str:
        return self._record.kind

    @property
    def account(self) -> str:
        return self._record.account

    @property
    def status(self) -> Status:
        return STATUS_OF[self._record.state]

    @property
    def outcome(self) -> State:
        """Finer than `status`: tells a crash from a timeout or an interruption."""
        return self._record.state

    @property
    def phase(self) -> str:
        return decode_progress(self._record.progress)[0]

    @property
    def progress(self) -> Progress | None:
        return decode_progress(self._record.progress)[1]

    @property
    def started_at(self) -> float:
        """In epoch seconds."""
        return self._record.started_at

    @property
    def elapsed(self) -> float:
        """The seconds for which it ran, or has run so far."""
        return self._record.elapsed

    @property
    def error(self) -> str | None:
        """Why the job has ended without a result, if it has."""
        state, answer = self._record.state, self._record.answer
        if state in (State.RUNNING, COMPLETED):
            return None
        if state is State.FAILED:
            return f"The job answered with {answer.status if answer else 'an error status'}."
        return json.loads(answer.body[:])["message"] if answer else WHY_NO_ANSWER[state]

    @property
    def result(self) -> Any:
        """What the function returned. Of an HTTP job, the body: parsed if it is JSON.

        Raises:
            NoResult: The job has not completed, or came from `list`, which loads no results.
        """
        state, answer = self._record.state, self._record.answer
        if state is not COMPLETED:
            raise NoResult(f"Job {self.id} has no result. {self.error or WHY_NO_ANSWER[state]}")
        if answer is None:
            raise NoResult(f"A list holds no results: fetch job {self.id} with get().")
        body = answer.body[:]
        for name, value in answer.headers:
            if body and name.lower() == b"content-type" and value.startswith(b"application/json"):
                return _decode_json(body.decode())
        return body
