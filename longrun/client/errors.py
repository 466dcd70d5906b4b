"""Why a call ended without a final answer."""

from httpx2 import Response

from longrun import LongrunError


class CallError(LongrunError):
    """The call has no final answer.

    Attributes:
        job_url: For `resume`, if the server has named the job.
        idempotency_key: The key with which the request was sent.
        may_have_run: False only if no server can have begun the work.
    """

    may_have_run = True

    def __init__(
        self, message: str, job_url: str | None = None, idempotency_key: str | None = None
    ) -> None:
        super().__init__(message)
        self.job_url = job_url
        self.idempotency_key = idempotency_key


class CallTimeout(CallError, TimeoutError):
    """The call's `timeout` has passed. The job goes on."""


class ConnectionFailed(CallError):
    """The server stayed out of reach, or the request could not safely be sent again."""


class BadAnswer(CallError):
    """The server's answer breaks longrun's contract, or leads to another origin."""


class NoStream(CallError):
    """The answer to `stream` is not a stream, or the stream broke.

    Attributes:
        response: The answer, or the error with which the job ended.
    """

    response: Response
