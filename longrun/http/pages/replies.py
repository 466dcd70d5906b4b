"""What a browser gets in place of a 202 or an error's JSON."""

import logging
import re
from collections.abc import Callable

from longrun.core.patterns import split_path
from longrun.core.stored_job import Snapshot
from longrun.http.job_replies import JobReplies
from longrun.http.pages import fragments, passes, urls, wording
from longrun.http.pages.rendering import POLICY, document, html_reply
from longrun.http.pages.urls import PageUrl, Step
from longrun.http.pages.wording import Page
from longrun.http.reply import Reply
from longrun.http.request import Request
from longrun.http.visitors import Visitor, visitor_of

logger = logging.getLogger("longrun")

_OF_THE_JSON = (b"content-type", b"content-length", b"cache-control")
_SHOWN_BY_BROWSERS = re.compile(
    rb"\s*(text/(html|plain|xml|css|javascript|markdown)|(image|audio|video)/[^;]*"
    rb"|application/(pdf|javascript|([^;]*\+)?(json|xml))|)\s*(;|$)",
    re.IGNORECASE,
)


def redirect(location: str) -> Reply:
    reply = html_reply(303, "")
    reply.headers.append((b"location", location.encode()))
    return reply


def is_a_file(answer: Reply) -> bool:
    if not 200 <= answer.status < 300:
        return False
    disposition = (answer.header(b"content-disposition") or b"").strip().lower()
    is_shown = _SHOWN_BY_BROWSERS.match(answer.header(b"content-type") or b"")
    return disposition.startswith(b"attachment") or not is_shown


class PageReplies:
    def __init__(self, replies: JobReplies, own_page: Callable[[Page], str | None] | None) -> None:
        self._replies = replies
        self._own_page = own_page

    async def reword(self, request: Request, reply: Reply) -> Reply:
        """`reply` is a 202 or an error of longrun's. A program gets it as it is."""
        visitor = visitor_of(request)
        if visitor is None:
            return reply
        if reply.running is not None:
            worded = await self._send_on(request, visitor, reply.running)
        elif visitor is Visitor.SAVER:  # The browser reports a failed download.
            return reply
        else:
            worded = await self._refusal(request, visitor, reply)
            worded.headers += [it for it in reply.headers if it[0] not in _OF_THE_JSON]
        worded.job_route = reply.job_route
        return worded

    async def progress(
        self, request: Request, job: Snapshot, url: PageUrl, step: Step | None
    ) -> Reply:
        page = wording.running(job, self.back_of(request), url.to(Step.CANCEL))
        if visitor_of(request) is Visitor.HTMX:
            reply = fragments.progress(request, page, url, step)
        else:
            refresh = f"1; url={url.to(Step.WAIT)}"
            reply = await self.document(request, page, refresh, url.to(Step.STATUS))
        reply.headers.append((self._replies.id_header, job.claim.id.encode()))
        reply.headers.append((self._replies.status_header, b"running"))
        return reply

    async def document(
        self, request: Request, page: Page, refresh: str | None, status_url: str | None = None
    ) -> Reply:
        text = await request.runtime.call(self._from_the_app, request, page)
        if text is None:
            assets = urls.path_on(request, self._replies.jobs_path)
            return html_reply(page.status, document(page, assets, refresh, status_url), [POLICY])
        # As a header, so that the app's page follows its job without knowing how.
        return html_reply(page.status, text, [(b"refresh", refresh.encode())] if refresh else [])

    def page_of(self, request: Request, refusal: Reply) -> Page:
        assert refusal.refusal is not None
        return wording.refused(refusal.status, refusal.refusal, self.back_of(request))

    def back_of(self, request: Request) -> str:
        return urls.way_back(request) or urls.path_on(request, "/")

    async def _send_on(self, request: Request, visitor: Visitor, job: Snapshot) -> Reply:
        url = PageUrl(urls.own_url(request), passes.token_of(job), urls.way_back(request))
        if visitor is Visitor.SAVER:
            name = "".join(split_path(request.path)[-1:])
            poll = f"{self._replies.jobs_path}/{job.claim.id}"
            reply = redirect(urls.path_on(request, f"{poll}/{name}" if "." in name else poll))
        elif visitor is Visitor.PAGE:
            reply = redirect(url.to())
        elif request.header(b"hx-boosted"):  # It stands for a page load.
            reply = html_reply(200, "", [(b"hx-redirect", url.to().encode())])
        else:
            reply = await self.progress(request, job, url, None)
        reply.set_header(self._replies.id_header, job.claim.id.encode())
        if visitor is not Visitor.SAVER:
            reply.headers += passes.pass_for(request, job)
        return reply

    async def _refusal(self, request: Request, visitor: Visitor, refusal: Reply) -> Reply:
        page, asked = self.page_of(request, refusal), urls.asked_of(request)
        login = None
        if page.state == "unauthorized":
            then = asked[0].to() if asked else urls.own_url(request)
            if visitor is Visitor.HTMX:
                then = page.back_url
            login = request.site.framework.login_url(request.mount(), then)
        will_pass = page.status in (429, 503)
        if visitor is Visitor.HTMX:
            is_polling = asked is not None and asked[1] is not Step.ANSWER
            reply = fragments.refusal(page, ends_polling=is_polling and not will_pass)
            reply.headers += [(b"hx-redirect", login.encode())] if login else []
            return reply
        if login:
            return redirect(login)
        # Only a job's page asks again by itself. Any other URL would start work.
        again = f"2; url={asked[0].to()}" if asked and will_pass else None
        return await self.document(request, page, again)

    def _from_the_app(self, request: Request, page: Page) -> str | None:
        try:
            text = (self._own_page or request.site.framework.render_page)(page)
            if text is not None and not isinstance(text, str):
                raise TypeError(f"page must return text or None, not a {type(text).__name__}")
        except Exception:
            logger.exception("The app's page failed, so longrun's own was sent")
            return None
        return text
