"""The paths that are longrun's own: poll, cancel and list."""

from collections.abc import Set

from msgspec.structs import replace

from longrun.core.caller import Caller
from longrun.core.claim import parse_job_id
from longrun.core.errors import JobNotCancellable
from longrun.core.job_state import RUNNING, STATUS_OF
from longrun.core.patterns import split_path
from longrun.core.stored_job import Snapshot
from longrun.engine.engine import Engine
from longrun.http.following import Follower
from longrun.http.job_replies import JobReplies
from longrun.http.prefer import Preferences, parse_prefer
from longrun.http.refusals import HttpError, job_not_found
from longrun.http.reply import NO_STORE, Reply, json_reply
from longrun.http.request import Request
from longrun.http.settings import Wait
from longrun.http.stream_types import STREAM_TYPES, accepted_types, stream_type
from longrun.http.streams import Streams, last_event_id
from longrun.http.visitors import Visitor, visitor_of

_PAGE = 100


def polled_id(request: Request, jobs_path: str) -> str | None:
    """A download link's poll may end in a name, for the browser to give to the file."""
    below = split_path(request.path)[len(split_path(jobs_path)) :]
    is_poll = len(below) == 1 or (len(below) == 2 and visitor_of(request) is Visitor.SAVER)
    return parse_job_id(below[0]) if is_poll else None


class JobsApi:
    def __init__(
        self,
        engine: Engine,
        replies: JobReplies,
        follower: Follower,
        streams: Streams,
        poll_wait: Wait,
    ) -> None:
        self._engine = engine
        self._replies = replies
        self._follower = follower
        self._streams = streams
        self._poll_wait = poll_wait
        self._depth = len(split_path(replies.jobs_path))

    async def serve(self, request: Request, caller: Caller) -> Reply:
        below = split_path(request.path)[self._depth :]
        methods = ("GET", "HEAD", "DELETE") if below else ("GET", "HEAD")
        if request.method not in methods:
            allow = ", ".join(methods)
            message = f"This path takes only {allow}."
            raise HttpError(
                405, "method_not_allowed", message, headers=[(b"allow", allow.encode())]
            )
        if not below:
            return await self._list(request, caller)
        job_id = polled_id(request, self._replies.jobs_path)
        job = await self._engine.read(request.runtime, caller.account, job_id) if job_id else None
        if job is None or not caller.may_see(job.claim.owner):
            raise job_not_found()
        if request.method == "DELETE":
            await self._cancel(request, job)

        prefers = parse_prefer(request.header(b"prefer"))
        types, takes_only_a_stream = _streams_asked_for(request, prefers)
        takes_no_202 = takes_only_a_stream or visitor_of(request) is Visitor.SAVER
        wait = prefers.cut(self._poll_wait.longest_for(request), by_default=takes_no_202)
        job, wait = await self._follower.follow(request, job, wait, or_its_stream=bool(types))
        reply = None
        if job is not None and types:
            if last_event_id(request) or stream_type(job.head or job.answer) in types:
                reply = await self._streams.reply(request, job)
            elif job.head is not None:  # A stream of another type, so this is a poll like any.
                wait = prefers.cut(wait, by_default=False)
                job, wait = await self._follower.follow(request, replace(job, head=None), wait)
        if job is None:
            raise job_not_found()
        is_stream = reply is not None
        if reply is not None:
            reply.set_header(*NO_STORE)
            reply.headers.append((self._replies.status_header, STATUS_OF[job.state].encode()))
        else:
            reply = self._replies.polled(request, job)
        reply.job_route = job.claim.route
        return prefers.applied_to(reply, wait, accepted=job.state is RUNNING and not is_stream)

    async def _cancel(self, request: Request, job: Snapshot) -> None:
        try:
            await self._engine.cancel(request.runtime, job)
        except JobNotCancellable as error:
            job_id, message = job.claim.id, f"{error} Poll it for its answer."
            headers = [(b"allow", b"GET, HEAD"), (self._replies.id_header, job_id.encode())]
            raise HttpError(
                405, "job_not_cancellable", message, job_id=job_id, headers=headers
            ) from None

    async def _list(self, request: Request, caller: Caller) -> Reply:
        if not caller.owner:
            message = "Callers without a credential have no job list. Poll a job by its id."
            raise HttpError(404, "job_not_found", message)
        cursor = request.query.get("cursor", "").strip()
        if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) <= 18):
            raise HttpError(
                400, "invalid_cursor", "cursor must be the `next` of the page before, unchanged."
            )
        jobs, after = await self._engine.list_jobs(
            request.runtime, caller.account, caller.owner, int(cursor) if cursor else None, _PAGE
        )
        listed = [self._replies.listed(request, job) for job in jobs]
        return json_reply(200, {"jobs": listed, "next": None if after is None else str(after)})


def _streams_asked_for(request: Request, prefers: Preferences) -> tuple[Set[bytes], bool]:
    """The types of stream that a poll takes, and whether a 202 would be of no use to it."""
    if request.method == "DELETE":
        return set(), False
    if last_event_id(request):
        return STREAM_TYPES, True
    named = accepted_types(None if prefers.respond_async else request.header(b"accept"))
    return named & STREAM_TYPES, bool(named) and named <= STREAM_TYPES
