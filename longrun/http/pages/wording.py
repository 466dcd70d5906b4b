"""What a person is told."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from longrun.core.job_state import WHY_NO_ANSWER, State
from longrun.core.stored_job import Snapshot
from longrun.engine.progress import progress_of
from longrun.http.job_replies import CHECK_FIRST
from longrun.http.request import Headers


@dataclass(frozen=True, kw_only=True)
class Page:
    """What a page has to say. All of it is plain text, which a template must escape.

    Attributes:
        state: "running", "download", "done", or the code of an error, such as "job_cancelled".
        status: The HTTP status code that the page is sent with.
        elapsed: The job's time so far, in seconds.
        cancel_url: Where a form may `POST` to stop the job, if its kind allows that.
        download_url: Fetches the job's file again.
    """

    state: str
    status: int = 200
    title: str
    message: str
    back_url: str
    job_id: str | None = None
    kind: str | None = None
    label: str | None = None
    done: float | None = None
    total: float | None = None
    elapsed: float = 0.0
    cancel_url: str | None = None
    download_url: str | None = None
    filename: str | None = None

    @property
    def percent(self) -> int | None:
        if self.done is None or not self.total or self.total < 0:
            return None
        return int(max(0, min(100, 100 * self.done / self.total)))

    @property
    def count(self) -> str:
        """Such as "2,000 of 7,000"."""
        numbers = (self.done, self.total) if self.done is not None else ()
        return " of ".join(f"{round(it, 2):,}" for it in numbers if it is not None)

    @property
    def time(self) -> str:
        """Such as "1 min 5 s"."""
        minutes, seconds = divmod(int(self.elapsed), 60)
        if minutes >= 60:
            return f"{minutes // 60} h {minutes % 60} min"
        return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


_CHECK = "Part of the work may have been done, so check before you try again."
_NOT_STARTED = "Nothing was started. Please try again {when}."
_WRONG = "Something went wrong"
_REFUSALS = {
    "job_failed": (_WRONG, f"The work stopped with an error. {_CHECK}"),
    "job_interrupted": ("This was interrupted", f"The server stopped midway. {_CHECK}"),
    "job_timed_out": ("This took too long", f"It was stopped at its time limit. {_CHECK}"),
    "job_cancelled": ("Cancelled", "The work has stopped. Part of it may have been done."),
    "job_result_too_large": (
        "The result is too large",
        "The work was done, but its result is too large to send. Try asking for less at a time.",
    ),
    "job_result_expired": (
        "This has expired",
        "The work has ended, but its result is no longer kept here.",
    ),
    "job_not_found": (
        "There is nothing here",
        "This link is too old, or it belongs to another account or browser.",
    ),
    "job_not_cancellable": ("This cannot be cancelled", "The work goes on until it is done."),
    "unauthorized": ("Please sign in", "You need to be signed in for this."),
    "Rate limit exceeded": ("Too many requests", _NOT_STARTED),
    "job_capacity_busy": (
        "Too much at once",
        "You already have as many of these running as you may. Try again when one has finished.",
    ),
    "request_too_large": (
        "That is too large",
        "Nothing was started. Try sending something smaller.",
    ),
    "store_unavailable": (
        "Back in a moment",
        "The site is having trouble. Please try again {when}.",
    ),
}
_BUSY = ("The site is busy", _NOT_STARTED)
_NOT_TAKEN = ("That did not go through", "Nothing was started. Go back, reload and try again.")


def running(job: Snapshot, back_url: str, cancel_url: str) -> Page:
    _, progress = progress_of(job)
    return Page(
        state="running",
        title=(progress and progress.label) or "Working on it",
        message="This page updates by itself. The work goes on if you leave.",
        back_url=back_url,
        cancel_url=cancel_url if job.claim.cancellable else None,
        **_facts(job),
    )


def finished(job: Snapshot, back_url: str) -> Page:
    message = "The work has finished."
    return Page(state="done", title="Done", message=message, back_url=back_url, **_facts(job))


def download(job: Snapshot, back_url: str, url: str, *, starts_now: bool) -> Page:
    assert job.answer is not None
    from email.message import Message  # Slow to load, and an API never needs it.

    disposition = Message()
    disposition["content-disposition"] = Headers(job.answer.headers).get("content-disposition", "")
    return Page(
        state="download",
        title="Your download has started" if starts_now else "Your download is ready",
        message="Look for it in your browser's downloads."
        if starts_now
        else "It was sent to your browser earlier, and you can fetch it again.",
        back_url=back_url,
        download_url=url,
        filename=disposition.get_filename(),
        **_facts(job),
    )


def refused(status: int, fields: Mapping[str, Any], back_url: str) -> Page:
    code, seconds = fields["error"], fields.get("retryAfter", 0)
    title, message = _REFUSALS.get(code, _BUSY if seconds else _NOT_TAKEN)
    message = message.format(when=_when(seconds))
    _, _, advice = fields.get("message", "").partition(WHY_NO_ANSWER[State.EXPIRED])
    if advice.strip() != CHECK_FIRST:  # It is the route's `expired_message`.
        message += advice
    return Page(
        state="rate_limited" if code == "Rate limit exceeded" else code,
        status=status,
        title=title,
        message=message,
        back_url=back_url,
        job_id=fields.get("jobId"),
    )


def app_failed(status: int, job: Snapshot, back_url: str) -> Page:
    message = f"The work ended with an error. {_CHECK}"
    return Page(
        state="job_failed", status=status, title=_WRONG, message=message, back_url=back_url,
        **_facts(job),
    )  # fmt: skip


def _facts(job: Snapshot) -> dict[str, Any]:
    _, progress = progress_of(job)
    return {
        "job_id": job.claim.id,
        "kind": job.claim.kind,
        "elapsed": job.elapsed,
        **(progress or {}),
    }


def _when(seconds: int) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return f"in {math.ceil(seconds / size)} {unit}s"
    return "in a second" if seconds <= 1 else f"in {seconds} seconds"
