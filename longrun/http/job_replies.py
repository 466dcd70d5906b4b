"""What a caller is told about a job."""

from collections.abc import Mapping
from functools import lru_cache, partial
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from longrun.core.job_state import RUNNING, STATUS_OF, WHY_NO_ANSWER, State
from longrun.core.outcome import PIECE_BYTES, Answer, Header
from longrun.core.stored_job import Snapshot
from longrun.engine.engine import Engine
from longrun.engine.job_view import why_interrupted
from longrun.engine.progress import progress_of
from longrun.http.cookies import SEALED, split_off_cookies
from longrun.http.ranges import cut_to_range
from longrun.http.rate_limits import iso_time
from longrun.http.refusals import HttpError
from longrun.http.reply import NO_STORE, Download, Reply, json_reply
from longrun.http.request import Request

REPLAYED = (b"idempotent-replayed", b"true")
# With one of these, the proxy sends a file in place of the body.
SENT_BY_THE_PROXY = frozenset({b"x-accel-redirect", b"x-sendfile", b"x-lighttpd-send-file"})

CHECK_FIRST = "Check what it did before you send the request again with a new key."
_ERRORS = {
    State.CRASHED: (500, "job_failed"),
    State.TOO_LARGE: (500, "job_result_too_large"),
    State.INTERRUPTED: (500, "job_interrupted"),
    State.TIMED_OUT: (504, "job_timed_out"),
    State.CANCELLED: (410, "job_cancelled"),
    State.EXPIRED: (410, "job_result_expired"),
}


class JobReplies:
    def __init__(
        self,
        engine: Engine,
        jobs_path: str,
        header_prefix: str,
        retry_after: int,
        advice: Mapping[str, str | None],
    ) -> None:
        self.id_header = f"{header_prefix}job-id".lower().encode()
        self.status_header = f"{header_prefix}job-status".lower().encode()
        self.own_headers = {self.id_header, self.status_header, REPLAYED[0], SEALED}
        self.jobs_path = jobs_path
        self._read_body = engine.read_body
        crash = _error_of(State.CRASHED, None, None).reply()
        assert isinstance(crash.body, bytes)
        self.crashed = Answer(crash.status, crash.headers, crash.body)  # As `frees_key` sees it.
        self._retry_after = retry_after
        self._advice = advice  # Each route's `expired_message`, by its name.

    def running(self, request: Request, job: Snapshot) -> Reply:
        """longrun's own 202."""
        fields = self.summary(request, replace(job, state=RUNNING))
        location = str(fields["statusUrl"])
        fields["retryAfterSeconds"] = self._retry_after
        fields["message"] = (
            f"The work is still running. Do not resend the request: poll GET {location} every "
            f"{self._retry_after} s. The answer is kept for {_in_words(job.claim.keep)} "
            "after the work ends."
        )
        headers = [
            (b"location", location.encode()),
            (b"retry-after", b"%d" % self._retry_after),
            (self.id_header, job.claim.id.encode()),
            (self.status_header, b"running"),
        ]
        reply = json_reply(202, fields, headers)
        reply.running = job
        return reply

    def ended(self, request: Request, job: Snapshot, headers: list[Header] | None = None) -> Reply:
        """What the request that started the job would have got."""
        id_header, answer = (self.id_header, job.claim.id.encode()), job.answer
        if answer is None or job.state in _ERRORS:
            advice = self._advice.get(job.claim.route) if job.state is State.EXPIRED else None
            error = _error_of(job.state, job.claim.id, advice)
            if answer is not None and job.state is State.INTERRUPTED:
                why = why_interrupted(answer)[0]
                error = HttpError(*_ERRORS[job.state], why, job_id=job.claim.id)
            reply = error.reply()
            reply.headers.append(id_header)
            return reply
        stored, cookies = split_off_cookies(job.claim, answer.headers)
        body, headers = answer.body, [*(headers or stored), id_header]
        if isinstance(body, bytes) and len(body) <= PIECE_BYTES:
            return Reply(answer.status, headers, body, answer.reason, None, cookies)
        download = Download(partial(self._read_body, request.runtime, job), 0, len(body))
        reply = Reply(answer.status, headers, download, answer.reason, None, cookies)
        if reply.header(b"content-length") is None:  # It shows if an eviction cuts the body short.
            reply.headers.append((b"content-length", b"%d" % len(body)))
        return reply

    def polled(self, request: Request, job: Snapshot) -> Reply:
        if job.state is RUNNING:
            return self.running(request, job)
        reply = self.ended(request, job)
        if not reply.body and not any(map(reply.header, SENT_BY_THE_PROXY)):
            # The answer to a HEAD declares a length that it does not have, and a poll is a GET.
            reply.headers = [
                it for it in reply.headers if it[0].lower() != b"content-length" or it[1] == b"0"
            ]
        if request.method == "GET" and request.header(b"range"):
            try:
                cut_to_range(request, reply)
            except HttpError as error:
                error.fields["jobId"] = job.claim.id
                reply = error.reply()
                reply.headers.append((self.id_header, job.claim.id.encode()))
        reply.set_header(*NO_STORE)
        reply.headers.append((self.status_header, STATUS_OF[job.state].encode()))
        return reply

    def error_body(self, job: Snapshot) -> bytes:
        return msgspec.json.encode(_error_of(job.state, job.claim.id, None).fields)

    def summary(self, request: Request, job: Snapshot) -> dict[str, object]:
        phase, progress = progress_of(job)
        return {
            "jobId": job.claim.id,
            "status": STATUS_OF[job.state],
            "kind": job.claim.kind,
            "phase": phase,
            "progress": progress,
            "elapsedMs": int(job.elapsed * 1000 + 0.001),
            "statusUrl": self.url_of(request, job),
        }

    def url_of(self, request: Request, job: Snapshot) -> str:
        return f"{_as_url(request.mount() + self.jobs_path)}/{job.claim.id}"

    def listed(self, request: Request, job: Snapshot) -> dict[str, object]:
        return {**self.summary(request, job), "startedAt": iso_time(int(job.started_at)).decode()}


def _error_of(state: State, job_id: str | None, advice: str | None) -> HttpError:
    return HttpError(
        *_ERRORS[state], f"{WHY_NO_ANSWER[state]} {advice or CHECK_FIRST}", job_id=job_id
    )


@lru_cache(maxsize=64)
def _as_url(path: str) -> str:
    # One leading slash, or a mount prefix from a header could name another host.
    return quote("/" + path.lstrip("/"), safe="/:@!$&'()*+,;=", errors="replace")


@lru_cache(maxsize=64)
def _in_words(seconds: float) -> str:
    if seconds > 3600 and seconds % 3600 == 0:
        return f"{seconds / 3600:.0f} hours"
    if seconds > 60 and seconds % 60 == 0:
        return f"{seconds / 60:.0f} minutes"
    return "1 second" if seconds == 1 else f"{seconds:g} seconds"
