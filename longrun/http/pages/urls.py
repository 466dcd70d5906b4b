"""A job's page has its route's own URL, so that the answer's relative links and forms work."""

import re
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from longrun.http.request import Request
from longrun.http.router import NO_PLAN, Plan, Router

PAGE_MARK = b"longrun_job="
_OWN_PARAMETERS = (PAGE_MARK, b"longrun_back=", b"longrun_shown=")
_LOCAL_URL = re.compile(r"/(?![/\\])[!-~]{0,1000}")
_IN_PATH = "/:@!$&'()*+,;="


class Step(StrEnum):
    """What a request to a page's URL asks for."""

    SHOW = ""
    WAIT = "wait"  # The same, after a while: the refresh of a page that runs no script.
    STATUS = "status"  # For the script.
    ANSWER = "answer"  # As it is, even if it is a file.
    CANCEL = "cancel"
    SPARE = "spare"  # htmx: whether the first fragment found a place in the page.
    ASIDE = "aside"  # htmx: progress, where it did not.


class PageUrl(NamedTuple):
    base: str  # The route's path and query.
    token: str
    back: str | None

    def to(self, step: Step = Step.SHOW) -> str:
        url = f"{self.base}{'&' if '?' in self.base else '?'}longrun_job={quote(self.token)}"
        url += f"-{step}" if step else ""
        return f"{url}&longrun_back={quote(self.back)}" if self.back else url


def plan_of_page(
    router: Router, jobs_path: str, method: str, path: str, query: bytes
) -> tuple[Plan | None, bytes]:
    """What applies to a request with `PAGE_MARK` in its query, and the query to go on with."""
    asked = _parameter(query, PAGE_MARK)
    if asked is None or not router.has_pages(path):
        return router.plan(method, path), query
    if method in ("GET", "HEAD") or (method == "POST" and asked.endswith(f"-{Step.CANCEL}")):
        poll = router.plan("GET", f"{jobs_path}/{'0' * 32}") or NO_PLAN
        return Plan(poll.limits, poll.breadths, (), None, is_jobs_api=True, is_page=True), query
    return router.plan(method, path), _without_own(query)  # A form on the answer's page.


def asked_of(request: Request) -> tuple[PageUrl, Step] | None:
    token, _, step = (_parameter(request.raw_query(), PAGE_MARK) or "").partition("-")
    if not token or step not in set(Step):
        return None
    return PageUrl(own_url(request), token, way_back(request)), Step(step)


def own_path(request: Request) -> str:
    return path_on(request, request.path)


def path_on(request: Request, path: str) -> str:
    # One leading slash, or the path could name another host.
    return "/" + quote(request.mount() + path, _IN_PATH, errors="replace").lstrip("/")


def own_url(request: Request) -> str:
    return _joined(own_path(request), request.raw_query())


def way_back(request: Request) -> str | None:
    """The page of this site from which the person set out."""
    back = _parameter(request.raw_query(), b"longrun_back=")
    if back is None and _parameter(request.raw_query(), PAGE_MARK) is None:
        try:
            referrer = urlsplit((request.header(b"referer") or b"").decode("latin-1"))
        except ValueError:
            return None
        is_own = request.header(b"sec-fetch-site") == b"same-origin"
        if is_own or referrer.netloc.encode("latin-1") == request.header(b"host"):
            back = _joined(referrer.path, referrer.query.encode("latin-1"))
    return back if back and _LOCAL_URL.fullmatch(back) else None


def _joined(path: str, query: bytes) -> str:
    rest = quote(_without_own(query), _IN_PATH + "?%[]")
    return f"{path}?{rest}" if rest else path


def _without_own(query: bytes) -> bytes:
    return b"&".join(it for it in query.split(b"&") if not it.startswith(_OWN_PARAMETERS))


def _parameter(query: bytes, prefix: bytes) -> str | None:
    found = (it.removeprefix(prefix) for it in query.split(b"&") if it.startswith(prefix))
    return next(map(unquote, found), None)
