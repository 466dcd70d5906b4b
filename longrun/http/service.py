"""`Longrun`: a service's whole policy, which an adapter applies to an app."""

import os
import re
from collections.abc import Iterable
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
from longrun.http.identity import Identifier, Identify
from longrun.http.job_replies import JobReplies
from longrun.http.router import Router
from longrun.http.routes import Route
from longrun.http.sealing import Secret, check_secrets
from longrun.http.settings import (
    HttpSettings,
    Wait,
    check_header_prefix,
    check_jobs_path,
    distinct_limits,
    distinct_routes,
)
from longrun.runtime.loops import current_runtime
from longrun.runtime.threads import THREADS, run_blocking
from longrun.stores.protocol import Store
from longrun.stores.split import SplitStore
from longrun.stores.urls import open_store


class Longrun:
    """Which routes run as jobs, who may call them and how often, and where jobs are kept.

    Args:
        store: A URL such as "sqlite:///longrun.db", or a store object.
        identify: Gives a request's `Caller`, or `None` for a stranger.
        routes: The routes whose requests run as jobs.
        limits: Rate limits and shared pools, in any order.
        limit_store: Another store for `limits`. By default they are counted in `store`.
        jobs_path: Where jobs are polled. This path and all below it are longrun's.
        header_prefix: Goes before `Job-Id` and `Job-Status`.
        wait: How long a request is held before its 202: 75 s.
        poll_wait: The longest that a poll may ask to be held: 60 s.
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
        self.routes = distinct_routes(routes, own_paths)
        self.check_routes = checks.flag("check_routes", check_routes)
        self.limits = distinct_limits(limits)
        self.jobs_path = "/" + "/".join(own_paths.segments)
        self.header_prefix = check_header_prefix(header_prefix)
        self.retry_after = checks.whole_seconds("retry_after", retry_after)
        self.deadline = checks.seconds("deadline", deadline)
        self.max_request_bytes = checks.count("max_request_bytes", max_request_bytes)
        longest = Wait.of("wait", wait, 75, self.deadline)
        longest_poll = Wait.of("poll_wait", poll_wait, 60, self.deadline)
        self.wait, self.poll_wait = longest.usual, longest_poll.usual
        self.grace = checks.seconds("grace", grace, may_be_zero=True)

        # A store step may follow the longest wait, and must still leave time to answer.
        patience = min(3.0, max(self.deadline - max(self.wait, self.poll_wait), self.deadline / 4))
        settings = HttpSettings(
            longest,
            longest_poll,
            self.deadline,
            self.grace,
            self.max_request_bytes,
            keys,
            2 * patience,
        )
        if limit_store is not None:
            store = SplitStore(open_store(store), _open_limit_store(limit_store))
        engine = self._engine = Engine(store, Settings(patience, **job_settings))
        identifier = Identifier(identify, engine.clock.waits, self.deadline)
        replies = JobReplies(
            engine, self.jobs_path, self.header_prefix, self.retry_after, self.routes
        )
        self._flow = Flow(engine, settings, identifier, replies)
        self._router = Router(self.routes, self.limits, own_paths)
        proxies = self._proxies = Proxies(trusted_proxies, proxy_header)
        self._hosts: WeakSet[Any] = WeakSet()  # One for each app that it wraps.
        # `Longrun(another_store, **arguments)` is the same policy on one store, for a simulation.
        self._arguments: dict[str, Any] = {
            "identify": identify,
            "routes": self.routes,
            "limits": self.limits,
            "jobs_path": jobs_path,
            "header_prefix": header_prefix,
            "wait": wait,
            "poll_wait": poll_wait,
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
        plan = self._router.plan(method.upper(), path)
        return (plan.route, (*plan.limits, *plan.pools)) if plan else (None, ())

    def start(self) -> None:
        """Say that this process serves requests, from a server's hook that runs after its fork."""
        self._engine.drain_on_stop_signal(before_the_server=False)
        self._started_in = os.getpid()
        for host in list(self._hosts):
            host.start()

    def close(self) -> None:
        """Refuse new jobs, give running ones `drain` seconds, and hand over or end the rest."""
        run_blocking(self._engine.close(THREADS))

    async def aclose(self) -> None:
        """`close`, for the event loop on which the jobs run."""
        await self._engine.close(current_runtime())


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
