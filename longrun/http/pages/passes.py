"""Where callers have no credential, a page's URL only names a cookie, which has the job's id."""

import math
import re
from collections.abc import Iterable

from longrun.core.caller import digest
from longrun.core.outcome import Header
from longrun.core.stored_job import Snapshot
from longrun.http.cookies import replaces_session, session_cookies
from longrun.http.header_roles import cookies_in
from longrun.http.pages.urls import own_path
from longrun.http.redirects import is_secure
from longrun.http.request import Request

_LONGEST_JOB = 86400
_MOST_MARKS = 8
_MOST_EARLIER = 30
_A_PASS = re.compile(r"longrun_[\w-]{8}", re.ASCII)


def token_of(job: Snapshot) -> str:
    """What stands for a job in its page's URL."""
    return job.claim.id if job.claim.owner else digest(f"page {job.claim.id}")


def pass_for(request: Request, job: Snapshot) -> list[Header]:
    if job.claim.owner:
        return []
    value = ".".join([job.claim.id, *_marks(session_cookies(request))[:_MOST_MARKS]])
    own = _name(token_of(job))
    earlier = [it for it in request.cookies if _A_PASS.fullmatch(it) and it != own]
    # Browsers send the oldest first. Kept for a day each, they would outgrow a proxy's headers.
    cookies = [f"{it}=; Max-Age=0" for it in earlier[:-_MOST_EARLIER]]
    cookies.insert(0, f"{own}={value}; Max-Age={math.ceil(job.claim.keep) + _LONGEST_JOB}")
    rest = f"; Path={own_path(request).partition(';')[0]}; HttpOnly; SameSite=Lax"
    rest += "; Secure" if is_secure(request) else ""
    return [(b"set-cookie", (it + rest).encode()) for it in cookies]


def job_id_for(request: Request, token: str) -> str:
    return request.cookies.get(_name(token), token).partition(".")[0]


def admits(request: Request, token: str, job: Snapshot) -> bool:
    """The app may have a login that longrun was not told of. A logout removes its cookie."""
    had = set(request.cookies.get(_name(token), "").split(".")[1:])
    has_lost_all = had and had.isdisjoint(_marks(cookies_in(request.header(b"cookie"))))
    return token == token_of(job) and (not has_lost_all or replaces_session(job.answer))


def _marks(cookie_names: Iterable[bytes]) -> list[str]:
    return [digest(it.decode("latin-1"))[:4] for it in cookie_names]


def _name(token: str) -> str:
    return f"longrun_{token[:8]}"
