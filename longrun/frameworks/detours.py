"""Notices middleware inside longrun that leads a request past its rules, as by rewriting its path.

Such a request is refused. To apply the rules after all, the middleware would have to run again.
"""

from itertools import takewhile
from typing import Any, ClassVar

from longrun.core.errors import ConfigError
from longrun.frameworks.layers import has_longrun, layers_of
from longrun.http.router import NO_PLAN, Plan

# In a scope or an environ: the request's target, as longrun let it pass.
PASSED_AS = "longrun.passed_as"


class RouterGuard:
    """A layer that learns what its framework's router is asked for."""

    cure: ClassVar[str]
    guards_patterns: ClassVar[bool] = True  # Or only marks.
    host: Any = None

    def refuse_detour(self, passed_as: tuple[str, str], reached: tuple[str, str]) -> None:
        """Each is a method, and a path below the mount."""
        had, due = (
            self.host.plan(method.upper(), path) or NO_PLAN for method, path in (passed_as, reached)
        )
        if (due.has_marks or self.guards_patterns) and not _covers(had, due):
            raise ConfigError(
                f"middleware inside longrun turned {' '.join(passed_as)!r} into "
                f"{' '.join(reached)!r}, whose job route or limits it would escape: {self.cure}"
            )


def _covers(had: Plan, due: Plan) -> bool:
    # A limit with no `on` is missing only where the app has exempted the path as it was sent.
    limits = {it.name for it in due.limits if it.on} - {it.name for it in had.limits}
    if limits or {*due.pools} - {*had.pools}:
        return False
    if due.route is None or had.route is None:
        return due.route is None
    # A pattern may mean this handler, by the path as it is sent. A mark means its own.
    return not had.has_marks or had.route.kind.name == due.route.kind.name


def guard_in(app: Any) -> RouterGuard | None:
    own = takewhile(lambda it: not has_longrun([type(it)]), layers_of(app))
    return next((it for it in own if isinstance(it, RouterGuard)), None)
