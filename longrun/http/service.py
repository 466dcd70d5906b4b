"""`Longrun`: a service's whole policy, which an adapter applies to an app."""

import copy
import os
import re
from collections.abc import Callable, Iterable
from typing import Any, Unpack
from weakref import WeakSet

from longrun.core import checks
from longrun.core.checks import Duration
from longrun.core.errors import ConfigError
from longrun.core.idempotency import compile_key_pattern
from longrun.core.policy import Capacity, Limit
from longrun.engine.engine import Engine
from longrun.engine.settings import JobSettings, Settings
from longrun.http.addresses import Proxies
from longrun.http.flow import Flow
from longrun.http.identity import Identifier, Identify, is_async
from longrun.http.job_replies import JobReplies
from longrun.http.marks import warn_at_exit_if_unused
from longrun.http.pages import Page
from longrun.http.router import Plan
from longrun.http.routes import Route
from longrun.http.rules import Rules
from longrun.http.sealing import Secret, check_secrets
from longrun.http.settings import (
    HttpSettings,
    Wait,
    check_header_prefix,
    check_jobs_path,
)
from longrun.runtime.loops import current_runtime
from longrun.runtime.threads import THREADS, run_blocking
from longrun.standalone.borrowed import BorrowedAsyncJobs, BorrowedJobs
from longrun.standalone.services import AsyncJobs, Jobs
from longrun.stores.protocol import Store
from longrun.stores.split import SplitStore
from longrun.stores.urls import open_store


class Longrun:
    """Which routes run as jobs, who may call them and how often, and where jobs are kept.

    Args:
        store: A URL such as "sqlite:///longrun.db", or a store object.
        identify: Gives a request's `Caller`, or `None` for a stranger.
        routes: The routes whose requests run as jobs, beside those marked with `as_job`.
        limits: Rate limits and shared pools, in any order.
        limit_store: Another store for `limits`. By default they are counted in `store`.
        jobs_path: Where jobs are polled. This path and all below it are longrun's.
        header_prefix: Goes before `Job-Id` and `Job-Status`.
        wait: How long a request is held before its 202: 75 s.
        poll_wait: The longest that a poll may ask to be held: 60 s.
        page_wait: How long a browser's page load is held before it gets a progress page: 3 s.
        page: Gives the HTML of a `Page`, or `None` for longrun's own.
        deadline: When an answer has started at the latest. Keep it below your proxy's timeout.
        retry_after: How often a 202 tells callers to poll.
        grace: How long even a request with no wait is held, so that its input errors reach it.
        max_request_bytes: The largest body on a job route.
        trusted_proxies: The addresses and networks whose `proxy_header` is believed.
        proxy_header: "X-Forwarded-For" or "Forwarded": the one that those proxies write.
        key_pattern: A regular expression that every idempotency key must match in full.
        check_routes: Whether to refuse a pattern that matches none of the app's routes.
        secret: Seals the stored requests of resumable jobs. Of a list, the first seals and any
            opens. By default, Django's or Flask's own.
        **job_settings: See `JobSettings`.

    Attributes:
        jobs: A `Jobs` on the same store and namespace. It needs no closing.
        async_jobs: An `AsyncJobs`, likewise.
    """

    def __init__(
        self,
        store: str | Store,
        *,
        identify: Identify,
        routes: Iterable[Route] = (),
        limits: Iterable[Limit | Capacity] = (),
        limit_store: str | Store | None = None,
        jobs_path: str = "/jobs",
        header_prefix: str = "X-",
        wait: Duration | None = None,
        poll_wait: Duration | None = None,
        page_wait: Duration | None = None,
        page: Callable[[Page], str | None] | None = None,
        deadline: Duration = 90,
        retry_after: Duration = 5,
        grace: Duration = 0.25,
        max_request_bytes: int = 32 << 20,
        trusted_proxies: str | Iterable[object] = (),
        proxy_header: str = "X-Forwarded-For",
        key_pattern: str | re.Pattern[str] | None = None,
        check_routes: bool = True,
        secret: Secret | None = None,
        **job_settings: Unpack[JobSettings],
    ) -> None:
        own_paths = check_jobs_path(jobs_path)
        self.identify = identify
        self._secrets = check_secrets(secret)
        self._started_in: int | None = None  # The process that `start` was called in.
        keys = compile_key_pattern(key_pattern)
        self.key_pattern = None if keys is None else keys.pattern
        self._declared = Rules(routes, limits, own_paths)
        self.check_routes = checks.flag("check_routes", check_routes)
        self.jobs_path = "/" + "/".join(own_paths.segments)
        self.header_prefix = check_header_prefix(header_prefix)
        self.retry_after = checks.whole_seconds("retry_after", retry_after)
        self.deadline = checks.seconds("deadline", deadline)
        self.max_request_bytes = checks.count("max_request_bytes", max_request_bytes)
        longest = Wait.of("wait", wait, 75, self.deadline)
        longest_poll = Wait.of("poll_wait", poll_wait, 60, self.deadline)
        self.wait, self.poll_wait = longest.usual, longest_poll.usual
        self.page_wait = Wait.of("page_wait", page_wait, min(3, self.wait), self.deadline).usual
        checks.optional_function("page", page)
        if is_async(page):
            raise ConfigError("page must be a plain function, not an async one")
        self.grace = checks.seconds("grace", grace, may_be_zero=True)

        # A store step may follow the longest wait, and must still leave time to answer.
        patience = min(3.0, max(self.deadline - max(self.wait, self.poll_wait), self.deadline / 4))
        self._settings = HttpSettings(
            longest,
            longest_poll,
            self.deadline,
            self.grace,
            self.max_request_bytes,
            keys,
            2 * patience,
            self.page_wait,
            page,
        )
        if limit_store is not None:
            store = SplitStore(open_store(store), _open_limit_store(limit_store))
        self._job_settings = Settings(patience, **job_settings)
        self._advice: dict[str, str | None] = {}
        proxies = self._proxies = Proxies(trusted_proxies, proxy_header)
        self._hosts: WeakSet[Any] = WeakSet()  # One for each app that it wraps.
        self._fixed_rules: list[Rules] | None = None
        self.jobs: Jobs = BorrowedJobs()
        self.async_jobs: AsyncJobs = BorrowedAsyncJobs()
        self._use(Engine(store, self._job_settings))
        warn_at_exit_if_unused()
        # `Longrun(another_store, **arguments)` is the same policy on one store, for a simulation.
        self._arguments: dict[str, Any] = {
            "identify": identify,
            "routes": self._declared.routes,
            "limits": self._declared.limits,
            "jobs_path": jobs_path,
            "header_prefix": header_prefix,
            "wait": wait,
            "poll_wait": poll_wait,
            "page_wait": page_wait,
            "page": page,
            "deadline": deadline,
            "retry_after": retry_after,
            "grace": grace,
            "max_request_bytes": max_request_bytes,
            "trusted_proxies": proxies.names,
            "proxy_header": proxy_header,
            "key_pattern": key_pattern,
            "check_routes": check_routes,
            "secret": secret,
            **job_settings,
        }

    @property
    def routes(self) -> tuple[Route, ...]:
        """The job routes, with those that its apps have marked."""
        return tuple({it.name: it for rules in self._rules() for it in rules.routes}.values())

    @property
    def limits(self) -> tuple[Limit | Capacity, ...]:
        """The limits and pools, with those that its apps have marked."""
        found = (it for rules in self._rules() for it in rules.limits[len(self._declared.limits) :])
        return (*self._declared.limits, *{(it.name, it.on): it for it in found}.values())

    @property
    def expose_headers(self) -> list[str]:
        """The headers that CORS middleware must expose for a browser to follow a job."""
        return [
            f"{self.header_prefix}Job-Id",
            f"{self.header_prefix}Job-Status",
            "Location",
            "Retry-After",
            "Preference-Applied",
            "Idempotent-Replayed",
            "X-RateLimit-Limit",
            "X-RateLimit-Remaining",
            "X-RateLimit-Reset",
        ]

    def applies_to(
        self, method: str, path: str
    ) -> tuple[Route | None, tuple[Limit | Capacity, ...]]:
        """The job route of a request, if it has one, and its limits and pools in order."""
        plan = self._describe(method.upper(), path)
        return (plan.route, (*plan.limits, *plan.pools)) if plan else (None, ())

    def start(self) -> None:
        """Say that this process serves requests, from a server's hook that runs after its fork."""
        self._engine.drain_on_stop_signal(before_the_server=False)
        self._started_in = os.getpid()
        for host in list(self._hosts):
            if host.entrance is not None and not host.is_ready:
                host.prepare(warn=False)  # WSGI has no other start at which to refuse an app.
            host.start()

    def close(self) -> None:
        """Refuse new jobs, give running ones `drain` seconds, and hand over or end the rest."""
        run_blocking(self._engine.close(THREADS))

    async def aclose(self) -> None:
        """`close`, for the event loop on which the jobs run."""
        await self._engine.close(current_runtime())

    def _use(self, engine: Engine) -> None:
        identifier = Identifier(self.identify, engine.clock.waits, self.deadline)
        replies = JobReplies(
            engine, self.jobs_path, self.header_prefix, self.retry_after, self._advice
        )
        self._engine, self._flow = engine, Flow(engine, self._settings, identifier, replies)
        for user in (self.jobs, self.async_jobs, *self._hosts):
            user._use(engine)

    def _rules(self) -> list[Rules]:
        """Each app's. An app that has not started may still gain routes, so it is read anew."""
        return self._fixed_rules or [host.rules() for host in self._hosts] or [self._declared]

    def _as_it_stands(self) -> "Longrun":
        """A copy that reads no app again, for those who ask many questions."""
        fixed = copy.copy(self)
        fixed._fixed_rules = self._rules()
        return fixed

    def _describe(self, method: str, path: str) -> Plan | None:
        plans = [rules.describe(method, path) for rules in self._rules()]
        return next((it for it in plans if it and it.has_marks), plans[0])


def _open_limit_store(given: str | Store) -> Store:
    try:
        return open_store(given)
    except ConfigError as error:
        error.args = (f"in limit_store: {error}",)
        raise


def check_longrun(value: object) -> Longrun:
    if not isinstance(value, Longrun):
        raise ConfigError(
            f"longrun must be a Longrun(...), after the app, not a {type(value).__name__}"
        )
    return value
