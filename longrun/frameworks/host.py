"""Ties a `Longrun` to one app and to the server around it."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from longrun.core.errors import ConfigError
from longrun.frameworks.detection import framework_of
from longrun.frameworks.station import AppStation, Entrance, seal_for
from longrun.http.cors import Cors
from longrun.http.request import Site
from longrun.http.route_check import check_routes
from longrun.http.routes import Route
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


class Host:
    """All that an adapter needs of a `Longrun`.

    Args:
        own_paths: Patterns that the adapter serves itself, and so count as routes.
    """

    site: Site

    def __init__(self, app: Any, longrun: Longrun, own_paths: Sequence[str] = ()) -> None:
        self.entrance: Entrance | None = None  # Where an adapter needs no request to know it.
        self._longrun = check_longrun(longrun)
        self._app = app
        self._own_paths = own_paths
        self.engine = longrun._engine
        self.flow = longrun._flow
        self.plan = longrun._router.plan
        self.cors = Cors(longrun.routes, longrun.jobs_path, longrun.expose_headers)
        self.routes = longrun.routes
        self.has_job_routes = bool(longrun.routes)
        longrun._hosts.add(self)
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self.is_ready = False
        self._station: AppStation | None = None
        self.siblings = None  # Only where they would not share the store.
        if not self.engine.is_shared:
            siblings = Siblings(repr((self._longrun.routes, self._longrun.limits)))
            self.siblings = siblings if siblings.may_exist else None

    def prepare(self, scope: Mapping[str, Any] | None = None) -> None:
        """Learn the app and check its routes, once they have all been added."""
        longrun, framework = self._longrun, framework_of(self._app, scope)
        if longrun.check_routes:
            check_routes(
                framework,
                longrun.routes,
                longrun.limits,
                longrun.jobs_path,
                own_paths=[path for host in longrun._hosts for path in host._own_paths],
                others=[framework_of(host._app) for host in longrun._hosts if host is not self],
            )
        seal = seal_for(self.routes, longrun._secrets, framework)
        self.site = Site(
            self._app, framework.for_jobs(self._app), framework, longrun._proxies, seal
        )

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
        if any(it.kind.resumable or it.kind.on_end for it in self.routes):
            self._station = AppStation(self, entrance)
            self.engine.scout.add(self._station)

    def stop_serving(self) -> None:
        if self._station is not None:
            self.engine.scout.remove(self._station)

    def has_handler_for(self, route: Route) -> bool:
        """Another app may share the `Longrun`, and be the one that has it."""
        known = self.site.framework.routes() if len(self._longrun._hosts) > 1 else None
        return known is None or any(it.handler and it.overlaps(route.pattern) for it in known)

    async def check_alone(self, runtime: Runtime, *, server_says_not: bool = False) -> None:
        """Refuse a request where several workers would each have a store of their own."""
        if self.siblings is not None and not server_says_not:
            if REAL_TIMERS.now() < self.siblings.all_known_at:
                await runtime.wait((), (REAL_TIMERS, self.siblings.all_known_at))
            server_says_not = self.siblings.any_alive()
        if server_says_not:
            raise ConfigError(_NEEDS_SHARED_STORE)
