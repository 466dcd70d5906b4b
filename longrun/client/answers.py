"""Reads what a response says about a job, whatever the server's `header_prefix`."""

import re
import time
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

import msgspec
from httpx2 import URL, Response, ResponseNotRead

from longrun.http.stream_types import STREAM_TYPES, media_type

GATEWAY_FAILURES = frozenset({502, 503, 504})
_is_job_id = re.compile(rb"[0-9a-f]{32}").fullmatch
_JOB_PATH = re.compile(r"(?:/[\w.~%:@!$&'()*+,;=-]+)+/([0-9a-f]{32})", re.ASCII)


@dataclass(frozen=True)
class JobUpdate:
    """A running job, as `on_progress` sees it. What the job has not reported is `None`."""

    job_id: str
    job_url: str
    phase: str
    done: float | None
    total: float | None
    label: str | None
    elapsed: float


class _Progress(msgspec.Struct):
    done: int | float | None = None
    total: int | float | None = None
    label: str | None = None


class _Accepted(msgspec.Struct, rename="camel"):
    job_id: str
    status_url: str = ""
    phase: str = "running"
    progress: _Progress | None = None
    elapsed_ms: float = 0


class _Refusal(msgspec.Struct, rename="camel"):
    error: str
    retry_after: int


def job_status(response: Response) -> str | None:
    """`None` if the response is not about a job, and "" for a handler's direct answer."""
    # From the end, since a handler may pass on the job headers of another service.
    headers = response.headers.raw
    for name, value in reversed(headers):
        if name[-6:].lower() == b"job-id" and _is_job_id(value):
            wanted = name[:-2].lower() + b"status"
            for other, status in headers:
                if other.lower() == wanted:
                    return status.decode("latin-1").lower()
            return ""
    return None


def stream_type(response: Response) -> bytes | None:
    found = media_type(response.headers.get("content-type", "").encode())
    has_body = response.is_success and response.request.method != "HEAD"
    return found if found in STREAM_TYPES and has_body and response.status_code != 204 else None


def live_job_url(response: Response) -> URL | None:
    """A stream that is not yet a stored answer says where its job is."""
    path = _JOB_PATH.fullmatch(response.headers.get("content-location", ""))
    if not path or not stream_type(response):
        return None
    ids = [value for name, value in response.headers.multi_items() if name.endswith("job-id")]
    return response.url.join(path[0]) if path[1] in ids else None


def explanation(response: Response) -> str:
    if response.has_redirect_location:
        return f": see {response.headers['location']}"
    try:
        return f": {str(response.json()['message'])[:300]}"
    except (ValueError, LookupError, TypeError, RecursionError, ResponseNotRead):
        return ""


def claims_to_be_running(response: Response) -> bool:
    return any(
        name.endswith("job-status") and value == "running"
        for name, value in response.headers.items()
    )


def read_update(response: Response) -> JobUpdate:
    """Raises `ValueError`, `DecodeError` or `InvalidURL` if the 202 is malformed."""
    location = response.headers.get("location", "")
    if response.request.method == "HEAD":
        body = _Accepted(location.rpartition("/")[2])
    else:
        body = msgspec.json.decode(response.content, type=_Accepted)
    if not (location := location or body.status_url):
        raise ValueError("it has no Location")
    at = body.progress or _Progress()
    url = str(response.url.join(location))
    return JobUpdate(
        body.job_id, url, body.phase, at.done, at.total, at.label, body.elapsed_ms / 1000
    )


def retry_after(response: Response) -> float | None:
    value = response.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    date = parsedate_tz(value)
    return max(0.0, mktime_tz(date) - time.time()) if date and 0 < date[0] < 10000 else None


def is_refusal(response: Response) -> bool:
    """Whether the server says that it started nothing, and when to try again."""
    if response.status_code not in (429, 503) or retry_after(response) is None:
        return False
    if response.status_code == 429:
        return True
    try:  # A proxy may answer 503 after the app has begun, so only longrun's own counts.
        msgspec.json.decode(response.content, type=_Refusal)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False
    return True


def slash_redirect(response: Response) -> URL | None:
    """Where a redirect leads, if it only adds or drops slashes and so leaves the key free."""
    if response.status_code not in (307, 308) or response.next_request is None:
        return None
    here, there = response.url, response.next_request.url
    paths = {tuple(filter(None, url.path.split("/"))) for url in (here, there)}
    return there if there.origin == here.origin and len(paths) == 1 else None
