"""The errors that longrun answers with."""

from collections.abc import Iterable, Sequence

from longrun.core.errors import (
    AnswerGone,
    CapacityBusy,
    InvalidKey,
    KeyReused,
    PoolBusy,
    ServerBusy,
    StoreUnavailable,
    StreamCut,
)
from longrun.core.outcome import Header
from longrun.http.reply import NO_STORE, Reply, json_reply
from longrun.runtime.base import DeadlinePassed

RETRY_WHEN_UNAVAILABLE = 5


class HttpError(Exception):
    """Ends a request with longrun's flat JSON."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        job_id: str | None = None,
        retry_after: int | None = None,
        headers: Sequence[Header] = (),
    ) -> None:
        self.status = status
        self.fields: dict[str, object] = {"error": code, "message": message}
        self.headers = list(headers)
        if job_id is not None:
            self.fields["jobId"] = job_id
        if retry_after is not None:
            self.fields["retryAfter"] = retry_after
            self.headers.append((b"retry-after", b"%d" % retry_after))

    def reply(self) -> Reply:
        reply = json_reply(self.status, self.fields, self.headers)
        reply.refusal = self.fields
        return reply


class TurnedAway(HttpError):
    """`identify` raises it with the answer of the app's own login."""

    def __init__(self, status: int, headers: Iterable[Header], body: bytes) -> None:
        self.status = status
        self.headers = [(name.lower(), value) for name, value in headers]
        self._body = body

    def reply(self) -> Reply:
        reply = Reply(self.status, self.headers, self._body)
        reply.set_header(b"content-length", b"%d" % len(self._body))
        reply.set_header(*NO_STORE)
        if self.status in (401, 403) and b"json" in (reply.header(b"content-type") or b""):
            reply.refusal = {"error": "unauthorized"}
        return reply


def as_http_error(error: Exception) -> HttpError:
    match error:
        case InvalidKey():
            return HttpError(400, "invalid_idempotency_key", str(error))
        case KeyReused():
            return HttpError(409, "idempotency_key_reused", str(error))
        case PoolBusy():
            return HttpError(429, error.code, str(error), retry_after=error.retry_after)
        case ServerBusy():
            return HttpError(503, "server_busy", str(error), retry_after=error.retry_after)
        case CapacityBusy():
            return HttpError(429, "job_capacity_busy", str(error), retry_after=error.retry_after)
        case AnswerGone():
            return HttpError(410, "job_result_expired", str(error))
        case StreamCut():
            return HttpError(503, "server_busy", str(error), retry_after=1)
        case StoreUnavailable() | DeadlinePassed():
            # The cause names hosts and files, so it goes to the log alone.
            message = "The job store cannot be reached. Send the same request again shortly."
            return HttpError(503, "store_unavailable", message, retry_after=RETRY_WHEN_UNAVAILABLE)
    raise error


def unknown_caller(identified: bool | None, challenge: str) -> HttpError:
    if not identified:
        message = "The credential could not be checked. Nothing was started: try again shortly."
        return HttpError(503, "identity_unavailable", message, retry_after=RETRY_WHEN_UNAVAILABLE)
    message = "The request has no credential, or one that is not known. Send a valid one."
    return HttpError(
        401, "unauthorized", message, headers=[(b"www-authenticate", challenge.encode())]
    )


def event_not_found() -> HttpError:
    message = (
        "Last-Event-ID names no event of this caller's for this request. Nothing was started: "
        "leave that header out to read from the start."
    )
    return HttpError(404, "event_not_found", message)


def job_not_found() -> HttpError:
    message = (
        "This account has no such job. Check the id; a job is forgotten some time after it ends."
    )
    return HttpError(404, "job_not_found", message)
