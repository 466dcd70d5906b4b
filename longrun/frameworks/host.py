"""Ties a `Longrun` to one app and to the server around it."""

import logging
import os
from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

from longrun.core.errors import ConfigError
from longrun.engine.engine import Engine
from longrun.frameworks.detection import framework_of
from longrun.frameworks.detours import guard_in
from longrun.frameworks.marked import report_unreached_marks, rules_of
from longrun.frameworks.station import AppStation, Entrance, seal_for
from longrun.http.cors import Cors
from longrun.http.framework import Framework
from longrun.http.marks import UNREACHED, note_an_app, watch_routes_once_marked
from longrun.http.pages.urls import plan_of_page
from longrun.http.request import Site
from longrun.http.route_check import check_routes
from longrun.http.routes import Route
from longrun.http.rules import Rules
from longrun.http.service import Longrun, check_longrun
from longrun.runtime.base import Runtime
from longrun.runtime.forks import ForkSafeLock, reset_now_and_after_forks
from longrun.runtime.siblings import Siblings
from longrun.runtime.timers import REAL_TIMERS

logger = logging.getLogger("longrun")

# A look costs two system calls. A worker that comes meanwhile finds this one, and serves nobody.
_TRUST_BEING_ALONE_FOR = 0.5
_NEEDS_SHARED_STORE = (
    "store='memory://' serves one process, and this server runs several, so a key could run "
    "twice and each would count its own limits: use a store such as 'sqlite:///longrun.db', as "
    "limit_store too if that is set, or one worker"
)
_AROUND = ("app", "endpoint", "router")
_ONLY_ONE = (
    "this app has longrun twice, so each mark would hold twice: keep one install or middleware. "
    "Beside install, McpMiddleware goes in app.add_middleware"
)


class Host:
    """All that an adapter needs of a `Longrun`.

    Args:
        own_paths: Patterns that the adapter serves itself, and so count as routes.
    """

    site: Site
    cors: Cors

    def __init__(self, app: Any, longrun: Longrun, own_paths: Sequence[str] = ()) -> None:
        self.entrance: Entrance | None = None  # Where an adapter needs no request to know it.
        self._longrun = check_longrun(longrun)
        self.jobs_path = longrun.jobs_path
        self._app = app
        self._own_paths = own_paths
        self._rules = longrun._declared
        self.plan = self._rules.router.plan
        # Adapters compare these for each request, which costs far less than a call.
        self.route_tables: list[Any] = []
        self.tables_as_read: list[Any] = []
        self._learning = ForkSafeLock()
        if guard := guard_in(app):
            guard.host = self
        longrun._hosts.add(self)
        note_an_app()
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self.is_ready = False
        self._station: AppStation | None = None
        self._entered_by: Entrance | None = None
        self._use(self._longrun._engine)

    def _use(self, engine: Engine) -> None:
        entrance = self._entered_by
        self.stop_serving()
        self.engine, self.flow, declared = engine, self._longrun._flow, self._longrun._declared
        if entrance is not None:
            self._look_for_jobs(entrance)
        self._siblings = None  # Only where they would not share the store.
        if not engine.is_shared:
            namespace = self._longrun._job_settings.terms.namespace
            siblings = Siblings(repr((namespace, declared.routes, declared.limits)))
            self._siblings = siblings if siblings.may_exist else None
        self._doubt()

    def _doubt(self) -> None:
        self.may_have_siblings = self._siblings is not None

    @property
    def routes(self) -> tuple[Route, ...]:
        return self.rules().routes

    def rules(self) -> Rules:
        if self.is_ready:
            return self._rules
        return rules_of(framework_of(self._app), self._longrun._declared)

    def prepare(self, scope: Mapping[str, Any] | None = None, *, warn: bool = True) -> None:
        """Learn the app and check its routes, once they have all been added."""
        longrun, framework = self._longrun, framework_of(self._app, scope)
        if longrun.check_routes:
            check_routes(
                framework,
                longrun._declared.routes,
                longrun._declared.limits,
                longrun.jobs_path,
                own_paths=[path for host in longrun._hosts for path in host._own_paths],
                others=[framework_of(host._app) for host in longrun._hosts if host is not self],
            )
        # No more of a scope, which may hold a caller's credentials.
        self._around = {name: scope[name] for name in _AROUND if name in scope} if scope else {}
        self._learn(framework)
        if warn and UNREACHED:
            longrun._rules()  # Its other apps may have them.
            report_unreached_marks()

    def watch_routes(self) -> None:
        """From now on, find the marks on routes that are added late."""
        self.tables_as_read, self.route_tables = self._tables

    def learn_late_routes(self) -> None:
        with self._learning.lock:
            if self.route_tables != self.tables_as_read:  # Unless another thread has.
                self._learn(framework_of(self._app, self._around))
                if self._entered_by is not None:
                    self._look_for_jobs(self._entered_by)

    def _learn(self, framework: Framework) -> None:
        longrun, tables = self._longrun, framework.route_tables()
        as_read = [copy(it) for it in tables]
        rules = self._rules = rules_of(framework, longrun._declared)
        if framework.has_longrun and rules is not longrun._declared:
            raise ConfigError(_ONLY_ONE)
        self.plan_of_page = partial(plan_of_page, rules.router, longrun.jobs_path)
        self.cors = Cors(rules.routes, longrun.jobs_path, longrun.expose_headers)
        longrun._advice.update({it.name: it.expired_message for it in rules.routes})
        seal = seal_for(rules.routes, longrun._secrets, framework)
        self.site = Site(
            self._app, framework.for_jobs(self._app), framework, longrun._proxies, seal
        )
        self.plan, self._tables = rules.router.plan, (as_read, tables)
        watch_routes_once_marked(self)

    def start(self) -> None:
        """Begin to serve, if `Longrun.start` has said that this process does."""
        if self.entrance is not None and self._longrun._started_in == os.getpid():
            self._look_for_jobs(self.entrance)

    def serve(self, entrance: Entrance) -> None:
        """Once prepared: answer requests, and take up the jobs that other workers leave."""
        self.is_ready = True
        self._look_for_jobs(entrance)

    def _look_for_jobs(self, entrance: Entrance) -> None:
        self.stop_serving()
        self._entered_by = entrance
        if any(it.kind.resumable or it.kind.on_end for it in self.routes):
            self._station = AppStation(self, entrance)
            self.engine.scout.add(self._station)

    @property
    def is_serving(self) -> bool:
        return self._entered_by is not None

    def stop_serving(self) -> None:
        if self._station is not None:
            self.engine.scout.remove(self._station)
        self._station = self._entered_by = None

    def has_handler_for(self, route: Route) -> bool:
        """Another app may share the `Longrun`, and be the one that has it."""
        known = self.site.framework.routes() if len(self._longrun._hosts) > 1 else None
        return known is None or any(it.handler and it.overlaps(route.pattern) for it in known)

    async def check_alone(self, runtime: Runtime, *, server_says_not: bool = False) -> None:
        """Refuse a request where several workers would each have a store of their own."""
        if (siblings := self._siblings) is not None and not server_says_not:
            if REAL_TIMERS.now() < siblings.all_known_at:
                await runtime.wait((), (REAL_TIMERS, siblings.all_known_at))
            server_says_not = siblings.any_alive()
        if server_says_not:
            raise ConfigError(_NEEDS_SHARED_STORE)
        self.may_have_siblings = False
        REAL_TIMERS.call_at(REAL_TIMERS.now() + _TRUST_BEING_ALONE_FOR, self._doubt)
