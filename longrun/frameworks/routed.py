"""What the frameworks that show their routes have in common."""

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from longrun.core.patterns import ANY_SEGMENT, Pattern, split_path
from longrun.frameworks.layers import has_longrun, may_end_broken_streams
from longrun.http.cors import has_more_than_a_preflight
from longrun.http.framework import UNUSED_METHOD, AppRoute, Framework
from longrun.http.marks import knows_of_options, names_used_by

ANYTHING = "{rest:path}"
_USUAL_METHODS = frozenset(("GET", "POST", "PUT", "PATCH", "DELETE"))
PLACEHOLDER = re.compile(r"\{\w+(?::(?P<after>\w+))?\}|<(?:(?P<before>[^<>:(]+)(?:\(.*?\))?:)?\w+>")
_WITHIN_A_SEGMENT = {"any", "decimal", "float", "int", "slug", "str", "string", "uuid"}
_WITHIN_A_SEGMENT |= {"date", "datetime", "time", "timedelta"}


def app_route(path: str, methods: Iterable[str] | None, handler: Any = None) -> AppRoute:
    """From a path in any framework's spelling. A converter of the app's own may match slashes."""
    known, open_ended = path, False
    for found in PLACEHOLDER.finditer(path):
        if (found["after"] or found["before"] or "str") not in _WITHIN_A_SEGMENT:
            known, open_ended = path[: found.start()].rpartition("/")[0], True
            break
    taken = None if methods is None else frozenset(methods)
    if taken and "GET" in taken:
        taken |= {"HEAD"}
    segments = tuple(split_path(PLACEHOLDER.sub(ANY_SEGMENT, known)))
    return AppRoute(path, taken, segments, open_ended, handler)


def without_partials(function: Any) -> Any:
    return without_partials(function.func) if isinstance(function, partial) else function


def is_async_throughout(handler: Any) -> bool:
    """An async wrapper around a sync function most likely runs it on a thread."""
    outer = without_partials(handler)
    return all(map(inspect.iscoroutinefunction, (outer, inspect.unwrap(outer))))


def parts_of_class(cls: Any, method: str, name: str | None, dispatch: str) -> list[Any]:
    """Of a view class that takes `method` in its method `name`, or else all in `dispatch`."""
    own = methods_run_by(cls, name) if name else []
    if method == "OPTIONS" and name:  # Frameworks answer it for the class.
        return own
    return [] if name and not own else [*own, *methods_run_by(cls, dispatch), cls]


def methods_run_by(cls: Any, name: str) -> list[Any]:
    """A class's method, and those that it overrides and calls, by `super()` or by their class."""
    owners = [it for it in cls.__mro__ if name in vars(it)]
    found = []
    for owner in owners:
        found.append(getattr(owner, name))
        used = names_used_by(found[-1])
        if name not in used or used.isdisjoint(["super", *(it.__name__ for it in cls.__mro__)]):
            break
    return found


def name_for(cls: Any, method: str) -> str | None:
    """Of the method that takes an HTTP method, in a class that has any such."""
    if not any(hasattr(cls, it) for it in ("get", "post", "put", "patch", "delete", "query")):
        return None
    return "get" if method == "HEAD" and not hasattr(cls, "head") else method.lower()


class Routed(Framework, ABC):
    """`middleware` holds the classes of what stands between longrun and the app's router."""

    answers_preflights = False  # CORS middleware inside longrun keeps them all from the handlers.

    def __init__(self, middleware: Sequence[Any]) -> None:
        self._is_honest = not may_end_broken_streams(middleware)
        self.has_longrun = has_longrun(middleware)
        self._routes: list[AppRoute] | None = None

    @abstractmethod
    def find_routes(self) -> Iterable[AppRoute]: ...

    def routes(self) -> list[AppRoute]:
        if self._routes is None:
            self._routes = list(self.find_routes())
        return self._routes

    def ends_streams_honestly(self, scope: Mapping[str, Any]) -> bool:
        return self._is_honest

    async def takes_preflight_for_work(self, request: Any) -> bool:
        if self.answers_preflight_at(request.path):
            return False
        try:
            parts = self.parts_at("OPTIONS", request.path)
            parts = await self.parts_for(request) if parts is None else parts
        except Exception:  # A converter may need more of a request.
            return True

        def expects_it(part: Any) -> bool:
            """Only a guess, so it lets through no more than a browser would send."""
            return not has_more_than_a_preflight(request) and knows_of_options(part)

        if not (functions := [it for it in parts or () if inspect.isroutine(without_partials(it))]):
            return any(part and not expects_it(part) for part in parts or ())
        return functions[0] in self._working_parts and not any(map(expects_it, functions))

    @cached_property
    def _working_parts(self) -> set[Any]:
        """The functions that run for some method other than `OPTIONS`."""
        return {
            part
            for route in self.routes()
            if route.handler is not None
            for method in (route.methods or _USUAL_METHODS) - {"OPTIONS"}
            for part in self.parts_of(route.handler, method)
            if inspect.isroutine(without_partials(part))
        }

    def answers_preflight_at(self, path: str) -> bool:
        return self.answers_preflights

    def harmless_request(self, path: str, jobs_path: str) -> tuple[str, str] | None:
        routes, probes = self.routes(), ("OPTIONS", UNUSED_METHOD)
        for candidate in (path, path.rstrip("/") + "/-", jobs_path):
            if not any(handlers_for(routes, method, candidate) for method in probes):
                return UNUSED_METHOD, candidate
        return ("OPTIONS", path) if self.answers_preflights else None

    def _path_of(self, scope: Mapping[str, Any]) -> str:
        mount = scope.get("root_path")
        return self.path_below(mount, scope["path"]) if mount else str(scope["path"])


def routes_at(routes: Iterable[AppRoute], method: str | None, path: str) -> list[AppRoute]:
    request = Pattern(method, tuple(split_path(path)), open_ended=False)
    return [it for it in routes if it.handler is not None and it.overlaps(request)]


def handlers_for(routes: Iterable[AppRoute], method: str, path: str) -> list[Any]:
    return [it.handler for it in routes_at(routes, method.upper(), path)]


def with_apps_slash(routes: Iterable[AppRoute], path: str) -> str:
    """Patterns ignore a final slash, and CORS set-ups do not."""
    found = routes_at(routes, None, path)
    return path.rstrip("/") + "/" if found and found[0].path.endswith("/") else path
