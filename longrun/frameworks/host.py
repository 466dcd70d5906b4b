"""Ties a `Longrun` to one app and to the server around it."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from longrun.core.errors import ConfigError
from longrun.engine.engine import Engine
from longrun.frameworks.detection import framework_of
from longrun.frameworks.marked import report_unreached_marks, rules_of
from longrun.http.cors import Cors
from longrun.http.marks import UNREACHED, note_an_app
from longrun.http.pages.urls import plan_of_page
from longrun.http.request import Site
from longrun.http.route_check import check_routes
from longrun.http.rules import Rules
from longrun.http.service import Longrun, check_longrun
from longrun.runtime.base import Runtime
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.siblings import Siblings
from longrun.runtime.timers import REAL_TIMERS

logger = logging.getLogger("longrun")

_NEEDS_SHARED_STORE = (
    "store='memory://' serves one process, and this server runs several, so a key could run "
    "twice and each would count its own limits: use a store such as 'sqlite:///longrun.db', as "
    "limit_store too if that is set, or one worker"
)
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
        self._longrun = check_longrun(longrun)
        self._app = app
        self._own_paths = own_paths
        self._rules = longrun._declared
        self.plan = self._rules.router.plan
        longrun._hosts.add(self)
        note_an_app()
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self.is_ready = False
        self._use(self._longrun._engine)

    def _use(self, engine: Engine) -> None:
        self.engine, self.flow, declared = engine, self._longrun._flow, self._longrun._declared
        self.siblings = None  # Only where they would not share the store.
        if not engine.is_shared:
            siblings = Siblings(repr((declared.routes, declared.limits)))
            self.siblings = siblings if siblings.may_exist else None

    @property
    def has_job_routes(self) -> bool:
        return bool(self.rules().routes)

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
        rules = self._rules = rules_of(framework, longrun._declared)
        if framework.has_longrun and rules is not longrun._declared:
            raise ConfigError(_ONLY_ONE)
        self.plan = rules.router.plan
        self.plan_of_page = partial(plan_of_page, rules.router, longrun.jobs_path)
        self.cors = Cors(rules.routes, longrun.jobs_path, longrun.expose_headers)
        longrun._advice.update({it.name: it.expired_message for it in rules.routes})
        self.site = Site(self._app, framework.for_jobs(self._app), framework, longrun._proxies)
        self.is_ready = True
        if warn and UNREACHED:
            longrun._rules()  # Its other apps may have them.
            report_unreached_marks()

    async def check_alone(self, runtime: Runtime, *, server_says_not: bool = False) -> None:
        """Refuse a request where several workers would each have a store of their own."""
        if self.siblings is not None and not server_says_not:
            if REAL_TIMERS.now() < self.siblings.all_known_at:
                await runtime.wait((), (REAL_TIMERS, self.siblings.all_known_at))
            server_says_not = self.siblings.any_alive()
        if server_says_not:
            raise ConfigError(_NEEDS_SHARED_STORE)
