"""The paths that are longrun's own: poll, cancel and list."""

from longrun.core.caller import Caller
from longrun.core.errors import JobNotCancellable
from longrun.core.job_state import RUNNING
from longrun.core.patterns import split_path
from longrun.core.record import Answer, parse_job_id
from longrun.engine.engine import Engine
from longrun.http.errors import HttpError, job_not_found, json_answer
from longrun.http.prefer import parse_prefer
from longrun.http.replies import Replies
from longrun.http.request import Request
from longrun.http.settings import Wait

_PAGE = 100


class JobsApi:
    def __init__(self, engine: Engine, replies: Replies, poll_wait: Wait) -> None:
        self._engine = engine
        self._replies = replies
        self._poll_wait = poll_wait
        self._depth = len(split_path(replies.jobs_path))

    async def serve(self, request: Request, caller: Caller, seen_at: float) -> Answer:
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
        job_id = parse_job_id(below[0]) if len(below) == 1 else None
        if job_id is None:
            raise job_not_found()

        prefers = parse_prefer(request.header(b"prefer"))
        wait = prefers.cut(self._poll_wait.longest_for(request), by_default=False)
        cancel = request.method == "DELETE"
        try:
            job = await self._engine.fetch(
                request.runtime, caller.account, job_id, seen_at + wait, cancel
            )
        except JobNotCancellable as error:
            headers = [(b"allow", b"GET, HEAD"), (self._replies.id_header, job_id.encode())]
            message = f"{error} Poll it for its answer."
            raise HttpError(
                405, "job_not_cancellable", message, job_id=job_id, headers=headers
            ) from None
        if job is None:
            raise job_not_found()
        request.job_route = job.route  # type: ignore[misc]
        return prefers.applied_to(
            self._replies.polled(request, job), wait, accepted=job.state is RUNNING
        )

    async def _list(self, request: Request, caller: Caller) -> Answer:
        if not caller.credential_digest:
            message = "Callers without a credential have no job list. Poll a job by its id."
            raise HttpError(404, "job_not_found", message)
        cursor = request.query.get("cursor", "").strip()
        if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) <= 18):
            raise HttpError(
                400, "invalid_cursor", "cursor must be the `next` of the page before, unchanged."
            )
        jobs = await self._engine.session.list_jobs(
            request.runtime,
            caller.account,
            caller.credential_digest,
            int(cursor) if cursor else None,
            _PAGE + 1,
        )
        listed = [
            self._replies.listed(request, self._engine.waiter.freshen(job)) for job in jobs[:_PAGE]
        ]
        return json_answer(
            200, {"jobs": listed, "next": str(jobs[-2].position) if len(jobs) > _PAGE else None}
        )
