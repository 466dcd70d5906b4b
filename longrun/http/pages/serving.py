"""Answers a job's page, and rewords longrun's own replies for a browser."""

from msgspec.structs import replace

from longrun.core.claim import parse_job_id
from longrun.core.job_state import RUNNING
from longrun.core.stored_job import Snapshot
from longrun.core.token_bucket import Rate
from longrun.engine.engine import Engine
from longrun.http.cookies import replaces_session
from longrun.http.cors import is_cross_origin
from longrun.http.following import Follower
from longrun.http.identity import Identifier
from longrun.http.job_replies import JobReplies
from longrun.http.old_sessions import OldSessions
from longrun.http.pages import fragments, passes, urls, wording
from longrun.http.pages.rendering import ASSETS, asset_reply, html_reply
from longrun.http.pages.replies import PageReplies, is_a_file, redirect
from longrun.http.pages.urls import PageUrl, Step
from longrun.http.refusals import HttpError, job_not_found
from longrun.http.reply import Reply, json_reply
from longrun.http.request import Request
from longrun.http.router import Plan
from longrun.http.settings import HttpSettings
from longrun.http.visitors import Visitor, visitor_of

# A page counts against none of the app's limits, so it has a bound of its own.
_LOOKS_AT_A_JOB = Rate(20, 1.0, 600)
_HELD_FOR_PROGRESS = 1.0
_HELD_FOR_A_REFRESH = 3.0


class Pages:
    def __init__(
        self,
        engine: Engine,
        settings: HttpSettings,
        identifier: Identifier,
        replies: JobReplies,
        follower: Follower,
        old_sessions: OldSessions,
    ) -> None:
        self._engine = engine
        self._identifier = identifier
        self._replies = replies
        self._follower = follower
        self._old_sessions = old_sessions
        self._assets = {f"{replies.jobs_path}/{name}": name for name in ASSETS}
        self._pages = PageReplies(replies, settings.page)
        self.reword = self._pages.reword

    async def serve(self, request: Request, plan: Plan) -> Reply | None:
        """`None` unless it is an asset, or the page of a job that is open to the caller."""
        if not plan.is_page:
            name = self._assets.get(request.path)
            return asset_reply(name) if name and request.method in ("GET", "HEAD") else None
        asked = urls.asked_of(request)
        job = asked and await self._find(request, asked[0].token)
        if not asked or not job:
            return None
        url, step = asked
        [look] = await self._engine.take(
            request.runtime, [("longrun pages", job.claim.id, _LOOKS_AT_A_JOB, 1)]
        )
        if not look.allowed:
            raise HttpError(429, "Rate limit exceeded", "Ask less often.", retry_after=1)

        visitor = visitor_of(request)
        if step is Step.CANCEL:
            await self._cancel(request, job)
        if step is Step.SPARE and "longrun_shown" in request.query:
            return html_reply(200, "")
        if wait := _hold_for(request, visitor, step):
            job, _ = await self._follower.follow(request, job, wait)
            if job is None:
                raise job_not_found()
        if request.caller is None:
            if job.state is not RUNNING and not replaces_session(job.answer):
                raise self._old_sessions.refusal(request)
            job = replace(job, progress=b"")

        if step is Step.STATUS:
            return _status(request, job)
        if step is Step.CANCEL:
            return redirect(url.to()) if visitor is not Visitor.HTMX else html_reply(200, "")
        if job.state is RUNNING:
            if visitor in (None, Visitor.SAVER):
                return self._replies.running(request, job)
            return await self._pages.progress(request, job, url, step)
        if visitor is Visitor.HTMX and step is not Step.ANSWER:
            return await self._ended_for_htmx(request, job, url, step)
        answer = await self._answer(request, job)
        if visitor is Visitor.PAGE and step is not Step.ANSWER and answer.refusal is None:
            return await self._ended_for_a_page(request, job, url, answer)
        return answer

    async def _find(self, request: Request, token: str) -> Snapshot | None:
        caller = await self._identifier.identify(request, is_for_a_job=True)
        if (job_id := parse_job_id(passes.job_id_for(request, token))) is None:
            return None
        if caller is None:
            return await self._old_sessions.read(request, job_id)
        job = await self._engine.read(request.runtime, caller.account, job_id)
        is_open = job and caller.may_see(job.claim.owner) and passes.admits(request, token, job)
        return job if is_open else None

    async def _cancel(self, request: Request, job: Snapshot) -> None:
        if request.caller is None:
            raise self._old_sessions.refusal(request)
        # No CSRF check of the app's ever sees this request.
        if request.method == "POST" and job.claim.cancellable and not is_cross_origin(request):
            await self._engine.cancel(request.runtime, job)

    async def _answer(self, request: Request, job: Snapshot) -> Reply:
        if request.caller is None:
            return await self._old_sessions.collect(request, job)
        reply = self._replies.polled(request, job)
        reply.job_route = job.claim.route
        return reply

    async def _ended_for_a_page(
        self, request: Request, job: Snapshot, url: PageUrl, answer: Reply
    ) -> Reply:
        """A browser stays on the page that it has, if the answer is a file or has no content."""
        back, refresh = self._pages.back_of(request), None
        if answer.status in (204, 205):
            page = wording.finished(job, back)
        elif is_a_file(answer):
            starts_now = request.method == "GET" and await self._engine.memos.is_first(
                request.runtime, "download", job.claim
            )
            page = wording.download(job, back, url.to(Step.ANSWER), starts_now=starts_now)
            refresh = f"0; url={page.download_url}" if starts_now else None
        else:
            return answer
        reply = await self._pages.document(request, page, refresh)
        reply.headers += [it for it in answer.headers if self._goes_with_the_page(it[0])]
        reply.sealed = answer.sealed
        return reply

    def _goes_with_the_page(self, header: bytes) -> bool:
        return header == b"set-cookie" or header in self._replies.own_headers

    async def _ended_for_htmx(
        self, request: Request, job: Snapshot, url: PageUrl, step: Step
    ) -> Reply:
        answer, failure = job.answer, None
        if answer is not None and step is Step.WAIT and fragments.replaces_the_fragment(answer):
            return await self._answer(request, job)
        if answer is None:
            failure = self._pages.page_of(request, self._replies.polled(request, job))
        elif answer.status >= 400:
            failure = wording.app_failed(answer.status, job, self._pages.back_of(request))
        return fragments.fetcher(request, url, step, answer, failure)


def _hold_for(request: Request, visitor: Visitor | None, step: Step) -> float:
    if step in (Step.SHOW, Step.SPARE) or request.waits_block_others:
        return 0.0
    if step is Step.STATUS and request.holds_a_thread:  # The script asks often instead.
        return 0.0
    is_refresh = step is Step.WAIT and visitor is Visitor.PAGE
    return _HELD_FOR_A_REFRESH if is_refresh else _HELD_FOR_PROGRESS


def _status(request: Request, job: Snapshot) -> Reply:
    if job.state is not RUNNING:
        return json_reply(200, {"running": False})
    page = wording.running(job, "", "")
    shown = {"title": page.title, "percent": page.percent, "count": page.count, "time": page.time}
    return json_reply(200, {"running": True, **shown})
