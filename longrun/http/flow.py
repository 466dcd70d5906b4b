"""One request, from top to bottom. Both adapters run this and nothing else."""

from collections.abc import Sequence

from msgspec import Struct

from longrun.core.caller import Caller
from longrun.core.errors import InvalidKey, StoreUnavailable
from longrun.core.idempotency import KEY_RULE, parse_key
from longrun.core.job_state import RUNNING
from longrun.core.policy import Capacity
from longrun.core.record import Answer, Header, Record
from longrun.engine.engine import Engine, new_job
from longrun.engine.run import Run, Slot
from longrun.http.addresses import Proxies
from longrun.http.capture import HOP_BY_HOP, Capture
from longrun.http.cors import is_cross_origin
from longrun.http.errors import ENGINE_ERRORS, HttpError, as_http_error, unknown_caller
from longrun.http.fingerprint import LARGEST_INLINE_BODY, fingerprint
from longrun.http.identity import Identifier
from longrun.http.jobs_api import JobsApi
from longrun.http.prefer import Preferences, parse_prefer
from longrun.http.rate_limits import RateLimits, with_figures
from longrun.http.replies import Replies
from longrun.http.request import Request
from longrun.http.router import Plan
from longrun.http.routes import Route
from longrun.http.settings import HttpSettings
from longrun.http.upload import read_body

_REPLAYED = (b"idempotent-replayed", b"true")


class Passage(Struct, gc=False):
    """The app answers this request itself. The adapter adds `headers`, and releases `slots`."""

    headers: list[Header]
    slots: Sequence[Slot]


class Flow:
    def __init__(
        self,
        engine: Engine,
        settings: HttpSettings,
        identifier: Identifier,
        proxies: Proxies,
        replies: Replies,
        routes: Sequence[Route],
    ) -> None:
        self._targets = {
            it.name: (
                it.pattern.method or "POST",
                "/" + "/".join(it.pattern.segments).replace("{}", "1"),
            )
            for it in routes
        }
        self._engine = engine
        self._settings = settings
        self._identifier = identifier
        self._proxies = proxies
        self._replies = replies
        self._jobs_api = JobsApi(engine, replies, settings.poll_wait)
        self._rate_limits = RateLimits(engine, identifier)
        self._timers = engine.clock.waits
        self._time_for_a_claim = 2 * engine.settings.terms.patience
        # A handler may pass on the answer of another service that runs longrun.
        own_headers = {replies.id_header, replies.status_header, _REPLAYED[0]}
        self._never_from_handler = HOP_BY_HOP | own_headers

    async def handle(self, request: Request, plan: Plan) -> Answer | Passage:
        if request.method == "OPTIONS" and request.header(b"access-control-request-method"):
            if plan.is_jobs_api and is_cross_origin(request):
                allowed = await request.site.cors.preflight(request, [*self._targets.values()])
                return allowed or Passage([], ())
            return Passage([], ())
        request.proxies, request.caller, request.identified = self._proxies, None, None
        seen_at, route, pools = self._timers.now(), plan.route, plan.pools
        figures: list[Header] = []
        try:
            if plan.limits:
                figures = await self._rate_limits.apply(request, plan)
            if route is None and not plan.is_jobs_api:
                slots = await self._engine.pools.hold(request.runtime, pools) if pools else ()
                return Passage(figures, slots)

            if not self._identifier.settles(request):
                await self._identifier.identify(request)
            if request.caller is None:
                raise unknown_caller(request.identified, self._identifier.challenge)

            if route is None:
                answer = await self._jobs_api.serve(request, request.caller, seen_at)
            else:
                answer = await self._run_job(request, request.caller, route, pools, seen_at)
        except HttpError as error:
            answer = error.answer()
        except ENGINE_ERRORS as error:
            if isinstance(error, StoreUnavailable):
                self._engine.backlog.report(error)
            answer = as_http_error(error).answer()
        if figures:
            answer.headers = with_figures(answer.headers, figures)
        if request.method == "HEAD":
            answer.body = b""
        if is_cross_origin(request):
            await self._share(request, plan, answer)
        return answer

    async def _share(self, request: Request, plan: Plan, answer: Answer) -> None:
        if not plan.is_jobs_api:
            targets = [(request.method, request.path)]
        elif request.job_route in self._targets:
            targets = [self._targets[request.job_route]]
        else:
            targets = [*self._targets.values()]
        # The list tells of every route's jobs, and a refusal of none.
        needs_all = answer.status < 400 or request.job_route is not None
        await request.site.cors.share(request, answer, targets, needs_all)

    async def _run_job(
        self,
        request: Request,
        caller: Caller,
        route: Route,
        pools: Sequence[Capacity],
        seen_at: float,
    ) -> Answer:
        engine, settings, runtime, kind = self._engine, self._settings, request.runtime, route.kind
        deadline, credential = seen_at + settings.deadline, caller.credential_digest

        # What is asked for.
        key = _key_of(request, route)
        body = await read_body(request, settings.max_request_bytes, self._timers, deadline)
        if not key and not credential:
            sameness = ""  # Nothing can ever repeat this request.
        elif len(body) <= LARGEST_INLINE_BODY:
            sameness = fingerprint(request, body, route.vary)
        else:
            sameness = await runtime.call(fingerprint, request, body, route.vary)
        prefers = parse_prefer(request.header(b"prefer"))
        wait = prefers.cut(settings.wait.longest_for(request), by_default=not prefers.respond_async)

        capture = Capture(engine, request, route, body, self._never_from_handler)
        trace = _trace_of(request) if engine.emit is not None else None
        job: Record | None = None
        while job is None:  # Again only if the job that it joined was withdrawn before it started.
            claim = new_job(kind, caller.account, key, sameness, route.name, credential)
            submitting = engine.submit(runtime, claim, kind, capture.work, pools, trace)
            if self._timers.now() > deadline - self._time_for_a_claim:  # After a slow upload.
                submitting = runtime.within(self._timers, deadline, submitting)
            found = await submitting

            # New work: the handler is running.
            if isinstance(found, Run):
                grace = min(settings.grace, deadline - self._timers.now())
                job = await engine.waiter.for_new_job(runtime, found, seen_at + wait, grace)
                if job.state is RUNNING or _wants_202_anyway(prefers, job):
                    return prefers.applied_to(self._replies.running(request, job), wait, True)
                return prefers.applied_to(self._replies.ended(job, capture.first_headers), wait)

            # A repeat: it joins the earlier job, or has its answer.
            job = found
            if job.state is RUNNING:
                # A job this young may yet be withdrawn for want of a slot in a pool.
                young_for = settings.grace - job.elapsed if pools else 0.0
                job = await engine.waiter.for_job(runtime, job, seen_at + wait, young_for)

        is_running = job.state is RUNNING
        answer = self._replies.running(request, job) if is_running else self._replies.ended(job)
        answer.headers.append(_REPLAYED)
        return prefers.applied_to(answer, wait, is_running)


def _key_of(request: Request, route: Route) -> str:
    sent = request.header(b"idempotency-key")
    if sent is not None:
        return parse_key(sent.decode("latin-1"))
    if route.require_key:
        raise InvalidKey(f"This route needs an Idempotency-Key header: {KEY_RULE}. A UUID will do.")
    return ""


def _wants_202_anyway(prefers: Preferences, ended: Record) -> bool:
    """Under `respond-async` alone, only an input error comes directly."""
    if not prefers.respond_async or prefers.wait is not None:
        return False
    return ended.answer is None or not 400 <= ended.answer.status < 500


def _trace_of(request: Request) -> dict[str, str]:
    found = ((name, request.header(name.encode())) for name in ("traceparent", "tracestate"))
    return {name: value.decode("latin-1") for name, value in found if value}
