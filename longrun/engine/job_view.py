"""A job as callers without HTTP see it, and the JSON in which its values travel."""

import json
from typing import Any

from longrun.core.errors import NoResult
from longrun.core.job_state import COMPLETED, INTERRUPTED, STATUS_OF, WHY_NO_ANSWER, State, Status
from longrun.core.outcome import Answer, InBlob, Outcome
from longrun.core.stored_job import Snapshot
from longrun.engine.progress import Progress, progress_of

_JSON = [(b"content-type", b"application/json")]
_BYTES = [(b"content-type", b"application/octet-stream")]

# The standard encoder refuses a date, a set or NaN. Faster ones would quietly change them.
encode_json = json.JSONEncoder(allow_nan=False, separators=(",", ":")).encode
decode_json = json.JSONDecoder().decode

_NOTHING = Outcome(COMPLETED, Answer(200, _JSON, b"null"))


def success_of(result: object) -> Outcome:
    if result is None:
        return _NOTHING
    if isinstance(result, bytes | bytearray | memoryview):
        return Outcome(COMPLETED, Answer(200, _BYTES, bytes(result)))
    try:
        return Outcome(COMPLETED, Answer(200, _JSON, encode_json(result).encode()))
    except (TypeError, ValueError) as error:
        raise TypeError(f"a job's result must be a JSON value or bytes: {error}") from None


def message_of(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}"[:2000]
    except Exception:  # Its `__str__` is the app's code, and the job must still end.
        return type(error).__name__


def failure_of(error: BaseException) -> Outcome:
    fields = {"error": "job_failed", "message": message_of(error)}
    return Outcome(State.CRASHED, Answer(500, _JSON, encode_json(fields).encode()))


def interruption(message: str, *, may_resume: bool) -> Outcome:
    """An interruption that says why, and whether a repeat may resume the job."""
    fields = {"error": "job_interrupted", "message": message, "mayResume": may_resume}
    return Outcome(INTERRUPTED, Answer(500, _JSON, encode_json(fields).encode()))


def why_interrupted(answer: Answer) -> tuple[str, bool]:
    """What `interruption` was given."""
    if answer.status < 400:  # What a stream had sent.
        return WHY_NO_ANSWER[INTERRUPTED], False
    fields = json.loads(_body_of(answer))
    return fields["message"], fields["mayResume"]


class Job:
    """A job at the moment when it was fetched. `get` fetches it anew."""

    __slots__ = ("_job",)

    def __init__(self, job: Snapshot) -> None:
        self._job = job

    def __repr__(self) -> str:
        return f"<Job {self.id} of kind {self.kind!r}: {self.status}>"

    @property
    def id(self) -> str:
        return self._job.claim.id

    @property
    def kind(self) -> str:
        return self._job.claim.kind

    @property
    def account(self) -> str:
        return self._job.claim.account

    @property
    def status(self) -> Status:
        return STATUS_OF[self._job.state]

    @property
    def outcome(self) -> State:
        """Finer than `status`: tells a crash from a timeout or an interruption."""
        return self._job.state

    @property
    def phase(self) -> str:
        return progress_of(self._job)[0]

    @property
    def progress(self) -> Progress | None:
        return progress_of(self._job)[1]

    @property
    def started_at(self) -> float:
        """In epoch seconds."""
        return self._job.started_at

    @property
    def elapsed(self) -> float:
        """The seconds for which it ran, or has run so far."""
        return self._job.elapsed

    @property
    def error(self) -> str | None:
        """Why the job has ended without a result, if it has."""
        state, answer = self._job.state, self._job.answer
        if state in (State.RUNNING, COMPLETED):
            return None
        if state is State.FAILED:
            return f"The job answered with {answer.status if answer else 'an error status'}."
        if answer is None or answer.status < 400:  # Or what a stream had sent before it broke.
            return WHY_NO_ANSWER[state]
        return str(json.loads(_body_of(answer))["message"])

    @property
    def result(self) -> Any:
        """What the function returned. Of an HTTP job, the body: parsed if it is JSON.

        Raises:
            NoResult: The job has not completed, or came from `list`, which loads no results.
        """
        state, answer = self._job.state, self._job.answer
        if state is not COMPLETED:
            raise NoResult(f"Job {self.id} has no result. {self.error or WHY_NO_ANSWER[state]}")
        if answer is None:
            raise NoResult(f"A list holds no results: fetch job {self.id} with get().")
        body = _body_of(answer)
        for name, value in answer.headers:
            if body and name.lower() == b"content-type" and value.startswith(b"application/json"):
                return decode_json(body.decode())
        return body


def _body_of(answer: Answer) -> bytes:
    assert not isinstance(answer.body, InBlob), "the flow fetches a body before it makes a Job"
    return answer.body[:]
