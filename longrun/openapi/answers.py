"""The answers that longrun itself gives, worded from the settings."""

from collections.abc import Iterable, Iterator

from longrun.core import checks
from longrun.core.policy import Capacity, Kind, Limit
from longrun.http.identity import SingleAccount
from longrun.http.routes import Route
from longrun.http.service import Longrun
from longrun.openapi.components import headers, json_content
from longrun.openapi.document import Document, Json

Error = tuple[int, str, str]  # A status, the value of `error`, and when it is given.

_HEADERS_OF = {401: ["Challenge"], 405: ["Allow"], 429: ["RetryAfter"], 503: ["RetryAfter"]}
_COUNTED_PER = {"credential": "credential", "account": "account", "ip": "address"}


def add_error(document: Document, longrun: Longrun, operation: Json, error: Error) -> None:
    status, code, when = error
    response = {
        "description": f"`{code}`: {when}",
        "content": json_content("Error"),
        "headers": headers(longrun, *_HEADERS_OF.get(status, ())),
    }
    is_declared = document.declares_body(operation, str(status))
    document.add_response(operation, str(status), response)
    if not is_declared:  # The app may use the status too, without having said so.
        document.allow_any_body(operation, str(status))


def running_response(longrun: Longrun) -> Json:
    return {
        "description": "The job is still running. Do not send the request again: poll "
        f"`Location` every {longrun.retry_after} s.",
        "content": json_content("RunningJob"),
        "headers": headers(longrun, "Location", "RetryAfter", "JobStatus"),
    }


def access_errors(longrun: Longrun) -> Iterator[Error]:
    if not isinstance(longrun.identify, SingleAccount):
        yield 401, "unauthorized", "The credential is missing or unknown."
        yield 503, "identity_unavailable", "The credential could not be checked."
    yield 503, "store_unavailable", "The job store cannot be reached."


def start_errors(longrun: Longrun, route: Route) -> Iterator[Error]:
    """Why a request to a job route may start nothing."""
    problem = "missing or malformed" if route.require_key else "malformed"
    running = f"{route.kind.max_running} jobs of the kind `{route.kind.name}`"
    yield 400, "invalid_idempotency_key", f"The `Idempotency-Key` is {problem}."
    yield 400, "incomplete_body", "The body was cut short."
    yield 408, "request_timeout", f"The body took over {longrun.deadline:g} s to arrive."
    yield 409, "idempotency_key_reused", "The key belongs to a different request."
    yield 413, "request_too_large", f"The body is over {longrun.max_request_bytes} bytes."
    yield 429, "job_capacity_busy", f"The account already runs {running}."
    yield 503, "server_busy", "The service has no room for another job."


def ending_errors(kinds: Iterable[Kind]) -> Iterator[Error]:
    """How a job of one of these kinds may end without an answer."""
    kinds = list(kinds)
    yield 410, "job_result_expired", "The answer is no longer kept."
    if any(kind.cancellable for kind in kinds):
        yield 410, "job_cancelled", "The job was cancelled."
    yield 500, "job_failed", "The work raised an error."
    yield 500, "job_interrupted", "The job's process stopped. The work may be partly done."
    yield 500, "job_result_too_large", "The answer was too large to keep."
    if any(kind.timeout is not None for kind in kinds):
        yield 504, "job_timed_out", "The job was stopped at its time limit."


def limit_error(limit: Limit | Capacity) -> Error:
    if isinstance(limit, Capacity):
        return 429, limit.error, f"All {limit.slots} slots that callers share are taken."
    rate: object = "the caller's own rate" if callable(limit.rate) else limit.rate
    if isinstance(rate, tuple):
        rate = f"{rate[0]} every {checks.seconds('rate', rate[1]):.12g} s"
    per = "" if callable(limit.per) else f" for each {_COUNTED_PER[limit.per]}"
    cost = f", of which this request takes {limit.cost}" if limit.cost > 1 else ""
    return 429, "Rate limit exceeded", f"The limit is {rate}{per}{cost}."
