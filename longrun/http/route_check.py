"""Refuses a pattern that applies to nothing, and a `jobs_path` that hides a route of the app."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher

from longrun.core.errors import ConfigError
from longrun.core.patterns import Pattern, parse_pattern
from longrun.core.policy import Capacity, Limit
from longrun.http.framework import AppRoute, Framework
from longrun.http.routes import Route


def check_routes(
    framework: Framework,
    routes: Sequence[Route],
    limits: Sequence[Limit | Capacity],
    jobs_path: str,
    *,
    own_paths: Iterable[str] = (),
    others: Iterable[Framework] = (),
) -> None:
    """`others` are the frameworks of any more apps that the same `Longrun` wraps."""
    if (own := framework.routes()) is None:
        return
    jobs, *more = map(parse_pattern, (f"{jobs_path}/*", *own_paths))
    known = [*own, *(AppRoute(str(it), None, it.segments, it.open_ended) for it in (jobs, *more))]
    for other in others:
        shown = other.routes()
        known += [AppRoute("/*", None, (), True)] if shown is None else shown

    patterns = [it.pattern for it in routes] + [it for limit in limits for it in limit.on]
    unmatched = [it for it in patterns if not any(route.overlaps(it) for route in known)]
    problems = [_matches_nothing(pattern, own) for pattern in unmatched]
    problems += [
        f"jobs_path={jobs_path!r} hides the app's route {_name(route)!r}: "
        "set jobs_path to a path that the app does not use"
        for route in own
        if route.handler is not None and not route.open_ended
        if route.segments[: len(jobs.segments)] == jobs.segments
    ]
    if unmatched:
        problems.append("if middleware or another app serves such a path, pass check_routes=False")
    if problems:
        raise ConfigError("; ".join(problems))


def _matches_nothing(pattern: Pattern, routes: list[AppRoute]) -> str:
    def likeness(route: AppRoute) -> tuple[float, bool]:
        paths = SequenceMatcher(None, "/".join(pattern.segments), "/".join(route.segments))
        return paths.ratio(), route.methods != frozenset({"OPTIONS"})

    hint = f": the nearest is {_name(max(routes, key=likeness))!r}" if routes else ""
    return f"the pattern '{pattern}' matches none of the app's routes{hint}"


def _name(route: AppRoute) -> str:
    methods = route.methods or frozenset()
    return f"{', '.join(sorted(methods - {'HEAD', 'OPTIONS'} or methods))} {route.path}".lstrip()
