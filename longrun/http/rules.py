"""The routes and limits that hold on one app: those declared, and those that its marks became."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from longrun.core.patterns import ANY_SEGMENT, Pattern, split_path
from longrun.core.policy import Capacity, Limit
from longrun.http.router import MarkedRules, Plan, Router
from longrun.http.routes import Route
from longrun.http.settings import distinct_limits, distinct_routes

_TEMPLATE = re.compile(r"\{[^{}]*\}")


class Rules:
    def __init__(
        self,
        routes: Iterable[Route],
        limits: Iterable[Limit | Capacity],
        jobs_path: Pattern,
        marked: MarkedRules | None = None,
    ) -> None:
        self.routes = distinct_routes(routes, jobs_path)
        self.limits = distinct_limits(limits)
        self.router = Router(self.routes, self.limits, jobs_path, marked)
        self._jobs_path = jobs_path
        self._marked = marked

    def with_marked(self, marked: MarkedRules) -> "Rules":
        routes = [*self.routes, *(it for it in marked.rules if isinstance(it, Route))]
        limits = [*self.limits, *(it for it in marked.rules if isinstance(it, Limit))]
        return Rules(routes, limits, self._jobs_path, marked)

    def describe(self, method: str, path: str) -> Plan | None:
        """The plan for a path, or for a template such as '/orders/{id}'. Not for a request."""
        if self._marked is not None and _TEMPLATE.search(path):
            shape = "/" + "/".join(split_path(_TEMPLATE.sub(ANY_SEGMENT, path)))
            return self.router.plan_with(method, path, self._marked.reached_at_shape(method, shape))
        plan = self.router.plan(method, path)
        return plan and replace(plan, settle=None)
