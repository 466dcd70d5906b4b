"""Turns the marks on an app's handlers into `Route`s and `Limit`s."""

import logging
from collections.abc import Collection, Iterable, Iterator

from longrun.core.patterns import ANY_SEGMENT, Pattern, split_path
from longrun.core.policy import Limit
from longrun.frameworks.routed import PLACEHOLDER
from longrun.http.framework import UNUSED_METHOD, AppRoute, Framework
from longrun.http.marks import UNREACHED, Mark, in_force, marks_on
from longrun.http.request import Request
from longrun.http.router import Rule
from longrun.http.rules import Rules

logger = logging.getLogger("longrun")

_METHODS = ("POST", "GET", "PUT", "PATCH", "DELETE", "QUERY", "HEAD", "OPTIONS")


class Marked:
    """An app's marks. Patterns find the requests that may reach one; its framework confirms."""

    def __init__(self, framework: Framework) -> None:
        self._framework = framework
        self._places: dict[Mark, dict[Pattern, str]] = {}  # With the path's shape at each.
        self._choices: dict[Mark, str] = {}
        self._names: dict[tuple[type, str], Mark] = {}
        for route in framework.routes() or ():
            if route.handler is not None:
                self._read(route)
        self._rules = {mark: list(self._rules_of(mark)) for mark in self._places}
        self.rules = [rule for rules in self._rules.values() for rule in rules]

    def reached_at(self, method: str, path: str) -> Collection[Rule] | None:
        try:
            return self._rules_on(self._framework.parts_at(method, path))
        except Exception:  # A converter may need more of a request. Its mark must not be escaped.
            return self.rules

    async def reached_by(self, request: Request) -> Collection[Rule] | None:
        try:
            return self._rules_on(await self._framework.parts_for(request))
        except Exception:  # As above, or the body came too slowly, which the flow then says.
            return None

    def reached_at_shape(self, method: str, shape: str) -> Collection[Rule]:
        return [
            rule
            for mark, places in self._places.items()
            if any(own == shape and it.takes(method) for it, own in places.items())
            for rule in self._rules[mark]
        ]

    def _rules_on(self, parts: Iterable[object] | None) -> Collection[Rule] | None:
        if parts is None:
            return None
        return [rule for mark in in_force(marks_on(parts)) for rule in self._rules.get(mark, ())]

    def _read(self, route: AppRoute) -> None:
        shape = "/" + "/".join(split_path(PLACEHOLDER.sub(ANY_SEGMENT, route.path)))
        methods: dict[Mark, list[str]] = {}
        for method in sorted(route.methods or (*_METHODS, UNUSED_METHOD), key=_rank):
            found = marks_on(self._framework.parts_of(route.handler, method))
            UNREACHED.difference_update(found)
            marks = in_force(found)
            for choice, part in self._framework.choices_of(route.handler, method).items():
                found = marks_on([part])
                UNREACHED.difference_update(found)
                marks += in_force(found)
                self._choices |= dict.fromkeys(found, choice)
            for mark in marks:
                methods.setdefault(mark, []).append(method)
        for mark, own in methods.items():
            takes_any = route.methods is None and UNUSED_METHOD in own
            listed = [it for it in own if it != "HEAD" or "GET" not in own]
            for taken in [None] if takes_any else listed:
                pattern = Pattern(taken, route.segments, route.open_ended)
                self._places.setdefault(mark, {}).setdefault(pattern, shape)

    def _rules_of(self, mark: Mark) -> Iterator[Rule]:
        places = self._places[mark]
        if isinstance(mark.rule, Limit):
            name = mark.rule.name
            if not mark.is_named:
                name = self._free_name(mark, f"{name} on {next(iter(places))}")
            yield mark.rule.placed(places, name)
            return
        kind = mark.rule.kind if mark.is_named else None
        for pattern, shape in places.items():
            route = mark.rule.placed(pattern, self._free_name(mark, str(pattern)), shape, kind)
            kind = route.kind
            yield route

    def _free_name(self, mark: Mark, name: str) -> str:
        """What the same rule would be called in `routes` or `limits`, unless another has that."""
        choice = self._choices.get(mark)
        name = f"{name} ({choice})" if choice else name
        while self._names.setdefault((type(mark.rule), name), mark) is not mark:
            name = f"{name} ({mark.handler_name})"
        return name


def _rank(method: str) -> tuple[int, str]:
    return (_METHODS.index(method) if method in _METHODS else len(_METHODS), method)


def rules_of(framework: Framework, declared: Rules) -> Rules:
    marked = Marked(framework)
    return declared.with_marked(marked) if marked.rules else declared


def unreached_marks() -> list[str]:
    return [
        f"{mark!r} has no effect, since no route that longrun can see leads to it: put it on "
        "the handler, below the decorator of its route, or name the path in routes= or limits="
        for mark in sorted(UNREACHED, key=lambda it: it.number)
    ]


def report_unreached_marks() -> None:
    """Not an error, since a handler may be switched off, or be another app's."""
    for message in unreached_marks():
        logger.warning("%s", message)
    UNREACHED.clear()
