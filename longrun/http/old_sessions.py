"""A job may replace its caller's session. The old cookie then collects that one answer, once.

`identify` no longer knows that cookie, so the store keeps a memo of whose it was.
"""

import msgspec
from msgspec.structs import replace

from longrun.core.caller import Caller
from longrun.core.errors import InvalidKey, StoreUnavailable
from longrun.core.job_state import RUNNING
from longrun.core.stored_job import Snapshot
from longrun.engine.engine import Engine
from longrun.engine.run import Run
from longrun.http.cookies import hand_over, replaces_session, session_cookies
from longrun.http.following import Follower
from longrun.http.forms import key_and_digests
from longrun.http.identity import Identifier
from longrun.http.job_replies import REPLAYED, JobReplies
from longrun.http.jobs_api import polled_id
from longrun.http.keys import key_of
from longrun.http.prefer import parse_prefer
from longrun.http.refusals import HttpError, unknown_caller
from longrun.http.reply import Reply
from longrun.http.request import Request
from longrun.http.routes import Route
from longrun.http.settings import HttpSettings
from longrun.http.upload import read_body
from longrun.http.visitors import visitor_of

_DAY = 86400
_QUICK = 0.05
_MOST_SEARCHED = 100


class OldSessions:
    def __init__(
        self,
        engine: Engine,
        settings: HttpSettings,
        identifier: Identifier,
        replies: JobReplies,
        follower: Follower,
    ) -> None:
        self._engine = engine
        self._settings = settings
        self._identifier = identifier
        self._replies = replies
        self._follower = follower

    async def remember(self, request: Request, run: Run) -> None:
        """Note whose session started a job, unless that job soon ends and leaves it as it was."""
        caller, engine = request.caller, self._engine
        if caller is None or not caller.owner or not (names := self._memo_names(request)):
            return
        await engine.wait_for_run(run, 0.0, min(_QUICK, self._settings.grace))
        job = run.snapshot()
        if job.state is RUNNING or replaces_session(job.answer):
            whose = msgspec.json.encode((caller.account, caller.owner, bool(caller.user)))
            try:
                await engine.memos.write(request.runtime, names[0], whose.decode(), 2 * _DAY)
            except StoreUnavailable as error:
                engine.note_outage(error)

    async def serve(self, request: Request, route: Route | None) -> Reply:
        """Answer a poll or a repeat from a caller whom `identify` does not know."""
        settings, prefers = self._settings, parse_prefer(request.header(b"prefer"))
        is_browser = visitor_of(request) is not None
        if route is None:
            job_id = polled_id(request, self._replies.jobs_path)
            job = await self.read(request, job_id) if job_id and request.method == "GET" else None
            wait = prefers.cut(settings.poll_wait.longest_for(request), by_default=is_browser)
        else:
            job = await self._repeated(request, route)
            wait = prefers.cut(settings.wait.longest_for(request), by_default=True)
        if job is not None:
            job, _ = await self._follower.follow(request, job, settings.hold_for(request, wait))
        if job is not None and job.state is RUNNING and is_browser:
            # Only the job's end shows whether it was the job that ended the session.
            return self._replies.running(request, replace(job, progress=b""))
        reply = await self.collect(request, job)
        if route is not None:
            reply.headers = [it for it in reply.headers if it[0] != self._replies.status_header]
            reply.headers.append(REPLAYED)
        return reply

    async def read(self, request: Request, job_id: str) -> Snapshot | None:
        """A job of the caller whose session this was. Nothing of it may be shown yet."""
        caller = await self._former_caller(request)
        job = caller and await self._engine.read(request.runtime, caller.account, job_id)
        return job if caller and job and job.claim.owner == caller.owner else None

    async def collect(self, request: Request, job: Snapshot | None) -> Reply:
        if job is not None and replaces_session(job.answer):
            reply = self._replies.polled(request, job)
            if await hand_over(self._engine, request, reply):
                return reply
        raise self.refusal(request)

    def refusal(self, request: Request) -> Exception:
        return request.refusal or unknown_caller(request.identified, self._identifier.challenge)

    async def _repeated(self, request: Request, route: Route) -> Snapshot | None:
        if (caller := await self._former_caller(request)) is None:
            return None
        engine, settings, runtime = self._engine, self._settings, request.runtime
        try:
            key = key_of(request, caller, route, settings.key_pattern)
            deadline = request.seen_at + settings.deadline
            body = await read_body(
                request, settings.max_request_bytes, engine.clock.waits, deadline
            )
            key, digests = await runtime.call(key_and_digests, request, caller, route, key, body)
        except (InvalidKey, HttpError):
            return None
        jobs, _ = await engine.list_jobs(
            runtime, caller.account, caller.owner, None, _MOST_SEARCHED
        )
        for job in jobs:
            if (job.claim.key, job.claim.sameness) == (key, digests[1]):
                return await engine.read(runtime, caller.account, job.claim.id)
        return None

    async def _former_caller(self, request: Request) -> Caller | None:
        for name in self._memo_names(request) if request.identified else ():
            if whose := await self._engine.memos.read(request.runtime, name):
                account, owner, is_user = msgspec.json.decode(whose)
                caller = Caller(account, user=owner if is_user else None)
                caller.owner = owner
                return caller
        return None

    def _memo_names(self, request: Request) -> list[str]:
        """Today's and yesterday's, since a memo is written once and a session may last longer."""
        if not request.header(b"cookie") or self._identifier.reads_a_header:
            return []
        cookies, today = session_cookies(request), int(self._engine.clock.now() // _DAY)
        return [f"session {day} {cookies}" for day in (today, today - 1)] if cookies else []
