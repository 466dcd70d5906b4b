"""One request, from top to bottom. Every adapter runs this and nothing else."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from longrun.core.caller import Caller
from longrun.core.claim import Claim
from longrun.core.errors import LongrunError, ServerBusy, StoreUnavailable
from longrun.core.job_state import COMPLETED, RUNNING
from longrun.core.origin import origin_of
from longrun.core.outcome import Header
from longrun.core.policy import Capacity
from longrun.core.stored_job import Snapshot
from longrun.engine.engine import Engine
from longrun.engine.run import Run
from longrun.http.capture import Capture
from longrun.http.cookies import hand_over
from longrun.http.cors import Cors, has_more_than_a_preflight, is_cross_origin
from longrun.http.event_ids import place_of
from longrun.http.following import Follower
from longrun.http.forms import key_and_digests, may_be_a_form
from longrun.http.holds import Holds
from longrun.http.identity import Identifier
from longrun.http.job_replies import REPLAYED, JobReplies
from longrun.http.jobs_api import JobsApi
from longrun.http.keys import key_of
from longrun.http.old_sessions import OldSessions
from longrun.http.pages import Pages
from longrun.http.prefer import Preferences, parse_prefer
from longrun.http.rate_limits import RateLimits, with_figures
from longrun.http.refusals import (
    HttpError,
    as_http_error,
    event_not_found,
    job_not_found,
    unknown_caller,
)
from longrun.http.replay import Replay, Trip
from longrun.http.reply import Download, Reply
from longrun.http.request import Request
from longrun.http.router import Plan
from longrun.http.routes import Route
from longrun.http.sameness import LARGEST_INLINE_BODY
from longrun.http.settings import HttpSettings
from longrun.http.stored_request import SealedRequest
from longrun.http.streams import Streams, last_event_id
from longrun.http.upload import read_body
from longrun.runtime.base import DeadlinePassed
from longrun.runtime.process import THIS_PROCESS
from longrun.stores.protocol import Slot

_MOST_STARTERS_HELD = 16


class Passage(Struct, gc=False):
    """The app answers this request itself. The adapter amends its headers, and releases `slots`."""

    figures: list[Header]
    slots: Sequence[Slot] = ()
    cors: Cors | None = None

    def amend(self, headers: Iterable[Header]) -> list[Header]:
        amended = with_figures(headers, self.figures)
        return amended if self.cors is None else self.cors.exposing(amended)


class Flow:
    def __init__(
        self, engine: Engine, settings: HttpSettings, identifier: Identifier, replies: JobReplies
    ) -> None:
        self._engine = engine
        self._settings = settings
        self._identifier = identifier
        self._replies = replies
        self._follower = Follower(engine)
        self._starters = Holds()
        self._streams = Streams(engine, replies, self._follower, settings.wait)
        self._jobs_api = JobsApi(engine, replies, self._follower, self._streams, settings.poll_wait)
        self._rate_limits = RateLimits(engine, identifier)
        self._old_sessions = OldSessions(engine, settings, identifier, replies, self._follower)
        self._pages = Pages(
            engine, settings, identifier, replies, self._follower, self._old_sessions
        )
        self._timers = engine.clock.waits

    async def handle(
        self, request: Request, plan: Plan, cors: Cors, capture: type[Capture]
    ) -> Reply | Passage:
        is_foreign = is_cross_origin(request)
        if request.method == "OPTIONS" and request.header(b"access-control-request-method"):
            if plan.is_jobs_api:
                return (await cors.preflight(request) if is_foreign else None) or Passage([])
            # A pattern may cover a handler that passes preflights on. A mark names the work.
            if not plan.has_marks and not has_more_than_a_preflight(request):
                return Passage([])
            if request.header(b"origin"):
                if not await request.site.framework.takes_preflight_for_work(request):
                    return Passage([])
                if allowed := await cors.in_the_handlers_place(request):
                    return allowed
        request.seen_at = self._timers.now()
        if plan.settle is not None:
            deadline = request.seen_at + self._settings.deadline
            with suppress(DeadlinePassed), request.runtime.until(self._timers, deadline):
                plan = await plan.settle(request)
        route, pools = plan.route, plan.pools
        figures: list[Header] = []
        try:
            # A job's page is free of limits, so that a waiting tab uses none up.
            reply = await self._pages.serve(request, plan) if plan.is_jobs_api else None
            if reply is None:
                if plan.limits:
                    figures = await self._rate_limits.apply(request, plan)
                if route is None and not plan.is_jobs_api:
                    slots = await self._engine.hold(request.runtime, pools) if pools else ()
                    return Passage(figures, slots, cors if is_foreign else None)

                caller = await self._identifier.identify(request, is_for_a_job=True)
                if caller is None:
                    reply = await self._old_sessions.serve(request, route)
                elif route is not None:
                    reply = await self._run_job(request, caller, route, pools, capture)
                elif plan.is_page:
                    raise job_not_found()
                else:
                    reply = await self._jobs_api.serve(request, caller)
            if request.method != "HEAD" and isinstance(reply.body, Download):
                await reply.body.prepare()
            if reply.sealed is not None:
                await hand_over(self._engine, request, reply)
        except HttpError as error:
            reply = error.reply()
        except (LongrunError, DeadlinePassed) as error:
            if isinstance(error, StoreUnavailable):
                self._engine.note_outage(error)
            reply = as_http_error(error).reply()
        if reply.running or reply.refusal:
            reply = await self._pages.reword(request, reply)
        if figures:
            reply.headers = with_figures(reply.headers, figures)
        if request.method == "HEAD":
            reply.body = b""
        if is_foreign:
            await cors.share(request, reply, is_poll=plan.is_jobs_api)
        return reply

    async def resume(self, request: Request, trip: Trip, capture: type[Capture]) -> Reply:
        """A stored request has come back. It meets no limit, but its caller must still be known."""
        replay = trip.replay
        if (request.mount(), request.path) != (replay.stored.mount, replay.stored.path):
            trip.is_astray = True
            return job_not_found().reply()
        run, caller = replay.run, await self._identifier.identify(request, is_for_a_job=True)
        claim = run.claim
        if caller is None or caller.account != claim.account or not caller.may_see(claim.owner):
            return unknown_caller(request.identified, self._identifier.challenge).reply()
        trip.arrive(self.stand_in(request, replay, capture))
        # Held as at first, since the middleware further out may lend it a database session.
        await self._engine.wait_for_run(run, self._timers.now() + self._settings.wait.usual)
        return self._replies.running(request, run.snapshot())

    def stand_in(self, request: Request, replay: Replay, capture: type[Capture]) -> Capture:
        return capture(request, replay.body, replay.route, self._engine, self._replies)

    async def parting_reply(self, request: Request) -> Reply | None:
        """What to tell a held request that its server is about to cut off."""
        if (job := request.held_for) is None or request.caller is None:
            return None
        reply = self._replies.running(request, job.snapshot() if isinstance(job, Run) else job)
        return await self._pages.reword(request, reply)

    async def _run_job(
        self,
        request: Request,
        caller: Caller,
        route: Route,
        pools: Sequence[Capacity],
        capture: type[Capture],
    ) -> Reply:
        engine, settings, runtime, kind = self._engine, self._settings, request.runtime, route.kind
        deadline = request.seen_at + settings.deadline

        # What is asked for.
        key = key_of(request, caller, route, settings.key_pattern)
        body = await read_body(request, settings.max_request_bytes, self._timers, deadline)
        if not key and not (caller.owner and route.join) and not may_be_a_form(request):
            digests = ("", "", "")  # Nothing can ever repeat this request.
        elif len(body) <= LARGEST_INLINE_BODY:
            key, digests = key_and_digests(request, caller, route, key, body)
        else:
            key, digests = await runtime.call(key_and_digests, request, caller, route, key, body)
        prefers = parse_prefer(request.header(b"prefer"))
        wait = prefers.cut(settings.wait.longest_for(request), by_default=not prefers.respond_async)
        work = capture(request, body, route, engine, self._replies)
        trace = trace_of(request.header) if engine.emit is not None else None
        brief = SealedRequest(request, body) if kind.resumable else None
        is_reconnecting = bool(request.header(b"last-event-id") and last_event_id(request))
        takes_a_stream = is_reconnecting or not prefers.respond_async

        job: Snapshot | None = None
        while job is None:  # Again only if the job that it joined was withdrawn before it started.
            claim = Claim(
                os.urandom(16).hex(), caller.account, kind.name, route.name, caller.owner, key,
                *(digests + kind.terms),
                origin_of(THIS_PROCESS.name, request.method, caller.user, request.path),
            )  # fmt: skip
            found: Run | Snapshot
            if is_reconnecting:
                found = await self._job_of_last_event(request, caller, claim)
            elif self._timers.now() < deadline - settings.time_for_a_claim:
                found = await engine.submit(runtime, claim, kind, work, pools, trace, brief)
            else:  # After a slow upload.
                with runtime.until(self._timers, deadline):
                    found = await engine.submit(runtime, claim, kind, work, pools, trace, brief)

            # New work, or an interrupted job that this repeat resumes: the handler is running.
            if isinstance(found, Run):
                if not await found.ends_at_once():
                    wait = await self._hold(request, found, wait, kind.max_running, takes_a_stream)
                job, headers = found.snapshot(), work.first_headers
                if found.has_left and engine.is_open:  # Another attempt has the job now.
                    moved = self._follower.follow(request, job, wait, or_its_stream=takes_a_stream)
                    job, headers = (await moved)[0] or job, None
                elif found.stream is not None and takes_a_stream:
                    job = replace(job, head=found.stream.feed.head)
                if job.head and (reply := await self._streams.reply(request, job, headers)):
                    return prefers.applied_to(reply, wait)
                if job.state is RUNNING or (prefers.respond_async and _wants_202(prefers, job)):
                    return prefers.applied_to(self._replies.running(request, job), wait, True)
                return prefers.applied_to(self._replies.ended(request, job, headers), wait)

            # A repeat: it joins the earlier job, or has its answer.
            job = found
            if job.state is not COMPLETED:
                if is_dropped := len(body) > LARGEST_INLINE_BODY:  # Many would fill the memory.
                    body = work.body = b""
                    brief = None
                # A job this young may yet be withdrawn for want of a slot in a pool.
                young_for = settings.grace - job.elapsed if pools else 0.0
                wait = settings.hold_for(request, wait)
                job, wait = await self._follower.follow(
                    request, job, wait, young_for, or_its_stream=takes_a_stream
                )
                if job is None and is_dropped:
                    raise ServerBusy("The job that this joined never started. Send it again.", 1)

        may_be_a_stream = is_reconnecting or (takes_a_stream and job.state is not COMPLETED)
        if may_be_a_stream and (reply := await self._streams.reply(request, job)):
            reply.headers.append(REPLAYED)
            return prefers.applied_to(reply, wait)
        is_running = job.state is RUNNING
        reply = (
            self._replies.running(request, job) if is_running else self._replies.ended(request, job)
        )
        reply.headers.append(REPLAYED)
        return prefers.applied_to(reply, wait, is_running)

    async def _job_of_last_event(self, request: Request, caller: Caller, claim: Claim) -> Snapshot:
        """longrun's ids name their job. A handler's may recur in any run, so they need the key."""
        if place := place_of(last_event_id(request)):
            job = await self._engine.read(request.runtime, caller.account, place.job_id)
        else:
            job = await self._engine.find_earlier(request.runtime, claim) if claim.key else None
        if job is None or not caller.may_see(job.claim.owner) or job.claim.route != claim.route:
            raise event_not_found()
        if claim.key and job.claim.key not in ("", claim.key):
            raise event_not_found()
        return job

    async def _hold(
        self, request: Request, run: Run, wait: float, max_running: int, or_its_stream: bool
    ) -> float:
        """Wait for the job that a request has started, and return the wait as cut."""
        settings, most = self._settings, max(_MOST_STARTERS_HELD, max_running)
        grace = min(settings.grace, request.seen_at + settings.deadline - self._timers.now())
        request.held_for = run
        wait = settings.hold_for(request, wait)
        await self._old_sessions.remember(request, run)
        with self._starters.allow(request, run.claim.account, wait, most) as wait:
            await self._engine.wait_for_run(run, request.seen_at + wait, grace, or_its_stream)
        return wait


def _wants_202(prefers: Preferences, ended: Snapshot) -> bool:
    """Under `respond-async` alone, only an input error comes directly."""
    return prefers.wait is None and not (ended.answer and 400 <= ended.answer.status < 500)


def trace_of(header: Callable[[bytes], bytes | None]) -> dict[str, str]:
    found = ((name, header(name.encode())) for name in ("traceparent", "tracestate"))
    return {name: value.decode("latin-1") for name, value in found if value}
