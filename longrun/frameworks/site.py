"""One wrapped app, and what has been learnt of it."""

from collections.abc import Mapping
from typing import Any

from longrun.frameworks import framework_of
from longrun.http.cors import Cors
from longrun.http.route_check import check_routes
from longrun.http.service import Longrun


class Site:
    def __init__(self, app: Any, longrun: Longrun) -> None:
        self.app = app
        self.is_ready = False
        self.own_paths: list[str] = []
        self._longrun = longrun
        longrun._sites.add(self)

    def prepare(self, scope: Mapping[str, Any] | None) -> None:
        longrun, framework = self._longrun, framework_of(self.app, scope)
        check_routes(
            framework,
            longrun.routes,
            longrun.limits,
            longrun.jobs_path,
            own_paths=[path for it in longrun._sites for path in it.own_paths],
            others=[framework_of(it.app) for it in longrun._sites if it is not self],
        )
        self.framework = framework
        self.job_app = framework.for_jobs(self.app)
        self.cors = Cors(framework, longrun.jobs_path, longrun.expose_headers)
        self.is_ready = True
