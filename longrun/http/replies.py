"""What a caller is told about a job."""

from collections.abc import Sequence
from urllib.parse import quote

from longrun.core.job_state import RUNNING, STATUS_OF, State
from longrun.core.record import Answer, Header, Record
from longrun.engine.job import WHY_NO_ANSWER
from longrun.engine.progress import decode_progress
from longrun.http.errors import NO_STORE, HttpError, json_answer
from longrun.http.rate_limits import iso_time
from longrun.http.request import Request
from longrun.http.routes import Route

_CHECK_FIRST = "Check what it did before you send the request again with a new key."
_ERRORS = {
    State.CRASHED: (500, "job_failed"),
    State.TOO_LARGE: (500, "job_result_too_large"),
    State.INTERRUPTED: (500, "job_interrupted"),
    State.TIMED_OUT: (504, "job_timed_out"),
    State.CANCELLED: (410, "job_cancelled"),
    State.EXPIRED: (410, "job_result_expired"),
}


class Replies:
    def __init__(
        self, jobs_path: str, header_prefix: str, retry_after: int, routes: Sequence[Route]
    ) -> None:
        self.id_header = f"{header_prefix}job-id".lower().encode()
        self.status_header = f"{header_prefix}job-status".lower().encode()
        self.jobs_path = jobs_path
        self._retry_after = retry_after
        self._advice = {route.name: route.expired_message for route in routes}

    def running(self, request: Request, job: Record) -> Answer:
        """longrun's own 202."""
        fields = self.summary(request, job)
        location = str(fields["statusUrl"])
        fields["status"] = "running"
        fields["retryAfterSeconds"] = self._retry_after
        fields["message"] = (
            f"The work is still running. Do not resend the request: poll GET {location} every "
            f"{self._retry_after} s. The answer is kept for {_in_words(job.keep)} "
            "after the work ends."
        )
        headers = [
            (b"location", location.encode()),
            (b"retry-after", b"%d" % self._retry_after),
            (self.id_header, job.id.encode()),
            (self.status_header, b"running"),
        ]
        return json_answer(202, fields, headers)

    def ended(self, job: Record, headers: list[Header] | None = None) -> Answer:
        """What the request that started the job would have got."""
        id_header, answer = (self.id_header, job.id.encode()), job.answer
        if answer is not None and job.state not in _ERRORS:
            return Answer(
                answer.status, [*(headers or answer.headers), id_header], answer.body, answer.reason
            )
        status, code = _ERRORS[job.state]
        advice = self._advice.get(job.route) if job.state is State.EXPIRED else None
        message = f"{WHY_NO_ANSWER[job.state]} {advice or _CHECK_FIRST}"
        return HttpError(status, code, message, job_id=job.id, headers=[id_header]).answer()

    def polled(self, request: Request, job: Record) -> Answer:
        if job.state is RUNNING:
            return self.running(request, job)
        answer = self.ended(job)
        # The answer to a HEAD declares a length that it does not have, and a poll is a GET.
        stale = (b"cache-control",) if len(answer.body) else (b"cache-control", b"content-length")
        answer.headers = [
            it for it in answer.headers if it[0].lower() not in stale or it[1] == b"0"
        ]
        answer.headers += [NO_STORE, (self.status_header, STATUS_OF[job.state].encode())]
        return answer

    def summary(self, request: Request, job: Record) -> dict[str, object]:
        phase, progress = decode_progress(job.progress)
        # One leading slash, or a mount prefix from a header could name another host.
        path = "/" + f"{request.mount()}{self.jobs_path}/{job.id}".lstrip("/")
        return {
            "jobId": job.id,
            "status": STATUS_OF[job.state],
            "kind": job.kind,
            "phase": phase,
            "progress": progress,
            "elapsedMs": int(job.elapsed * 1000 + 0.001),
            "statusUrl": quote(path, safe="/:@!$&'()*+,;=", errors="replace"),
        }

    def listed(self, request: Request, job: Record) -> dict[str, object]:
        return {**self.summary(request, job), "startedAt": iso_time(int(job.started_at)).decode()}


def _in_words(seconds: float) -> str:
    if seconds > 3600 and seconds % 3600 == 0:
        return f"{seconds / 3600:.0f} hours"
    if seconds > 60 and seconds % 60 == 0:
        return f"{seconds / 60:.0f} minutes"
    return "1 second" if seconds == 1 else f"{seconds:g} seconds"
