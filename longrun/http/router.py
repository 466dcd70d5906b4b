"""Finds all that applies to a request, at a cost that does not grow with the number of routes."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from longrun.core.patterns import ANY_SEGMENT, Pattern, fits, readings
from longrun.core.policy import Capacity, Limit
from longrun.http.request import Request
from longrun.http.routes import Route

_MOST_CACHED = 4096
_LONGEST_CACHED_PATH = 200
_EXACT = 1 << 30
K = TypeVar("K")
Rule = Route | Limit


class Plan(Struct, frozen=True):
    """What longrun does with a request."""

    limits: tuple[Limit, ...]  # Broadest first.
    breadths: tuple[int, ...]  # Of each limit, if the order depends on the caller's rates.
    pools: tuple[Capacity, ...]
    route: Route | None
    is_jobs_api: bool
    has_marks: bool = False
    # Where the path cannot tell which handler a request reaches, this gives the real plan.
    settle: Callable[[Request], Awaitable["Plan"]] | None = None
    is_page: bool = False


class MarkedRules(Protocol):
    """Rules that hold only on the requests which reach their handlers."""

    rules: list[Rule]

    def reached_at(self, method: str, path: str) -> Collection[Rule] | None:
        """`None` if that depends on more of the request."""

    async def reached_by(self, request: Request) -> Collection[Rule] | None:
        """`None` if even that does not tell. All that match then hold."""

    def reached_at_shape(self, method: str, shape: str) -> Collection[Rule]:
        """Of the app's route that has this path, with `{}` for each placeholder."""


NO_PLAN = Plan((), (), (), None, False)
_UNKNOWN = Plan((), (), (), None, False)


class _Entry(NamedTuple):
    pattern: Pattern
    owner: Route | Limit | Capacity | None  # None is the jobs path.
    exempts: bool = False


class _Node:
    __slots__ = ("below", "children", "here", "partial", "wildcard")

    def __init__(self) -> None:
        self.children: dict[str, _Node] = {}
        self.wildcard: _Node | None = None
        # Segments such as "export.{}": by the lengths of their two fixed ends, then by those ends.
        self.partial: dict[tuple[int, int], dict[str, dict[str, _Node]]] = {}
        self.here: tuple[int, ...] = ()  # The entries that end at this path.
        self.below: tuple[int, ...] = ()  # Those that match it and everything under it.

    def add_child(self, segment: str) -> "_Node":
        if segment == ANY_SEGMENT:
            self.wildcard = self.wildcard or _Node()
            return self.wildcard
        siblings = self.children
        if ANY_SEGMENT in segment:
            first, *_, last = segment.split(ANY_SEGMENT)
            by_ends = self.partial.setdefault((len(first), len(last)), {})
            siblings = by_ends.setdefault(first + last, {})
        return siblings.setdefault(segment, _Node())

    def partial_children(self, segment: str) -> Iterator["_Node"]:
        for (first, last), by_ends in self.partial.items():
            if siblings := by_ends.get(segment[:first] + segment[len(segment) - last :]):
                yield from (node for own, node in siblings.items() if fits(own, segment))


class Router:
    def __init__(
        self,
        routes: Sequence[Route],
        limits: Sequence[Limit | Capacity],
        jobs_path: Pattern,
        marked: MarkedRules | None = None,
    ) -> None:
        self._marked = marked
        self._of_marks: frozenset[object] = frozenset(marked.rules if marked else ())
        self._entries = [_Entry(jobs_path, None), *(_Entry(it.pattern, it) for it in routes)]
        self._everywhere = [it for it in limits if isinstance(it, Limit) and not it.on]
        for limit in limits:
            self._entries += [_Entry(pattern, limit) for pattern in limit.on]
            if isinstance(limit, Limit):
                self._entries += [_Entry(pattern, limit, True) for pattern in limit.exempt]
        self._root = _Node()
        for number, entry in enumerate(self._entries):
            self._insert(entry.pattern, number)
        self._by_path: dict[tuple[str, str], Plan | None] = {}
        self._by_matches: dict[tuple[str, tuple[int, ...]], Plan | None] = {}

    def plan(self, method: str, path: str) -> Plan | None:
        """`None` if the request is none of longrun's business."""
        plan = self._by_path.get((method, path), _UNKNOWN)
        if plan is _UNKNOWN:
            if "\n" in path:
                numbers = self._match_readings(path)
            else:
                numbers = _matches_from(self._root, iter(path.split("/")))
            if not numbers and not self._everywhere:  # To remember it would cost more.
                return None
            plan = self._plan_of(method, numbers)
            if plan is not None and plan.has_marks:
                plan = self._confirm(plan, method, path)
                # A converter of the app's own may answer otherwise next time.
                if any(map(self._is_loose, numbers)):
                    return plan
            if len(path) <= _LONGEST_CACHED_PATH:
                _remember(self._by_path, (method, path), plan)
        return plan

    def plan_with(self, method: str, path: str, reached: Collection[Rule]) -> Plan | None:
        """The plan where, of the marked rules, only `reached` hold."""
        numbers = tuple(
            number
            for number in self._match_readings(path)
            if (owner := self._entries[number].owner) not in self._of_marks or owner in reached
        )
        return self._plan_of(method, numbers)

    def _plan_of(self, method: str, numbers: tuple[int, ...]) -> Plan | None:
        plan = self._by_matches.get((method, numbers), _UNKNOWN)
        if plan is _UNKNOWN:
            plan = self._make_plan(method, numbers)
            _remember(self._by_matches, (method, numbers), plan)
        return plan

    def _confirm(self, likely: Plan, method: str, path: str) -> Plan | None:
        marked = self._marked
        assert marked is not None
        if (reached := marked.reached_at(method, path)) is not None:
            return self.plan_with(method, path, reached)

        async def settle(request: Request) -> Plan:
            if (reached := await marked.reached_by(request)) is None:
                return likely
            return self.plan_with(method, path, reached) or NO_PLAN

        return replace(likely, settle=settle)

    def _is_loose(self, number: int) -> bool:
        entry = self._entries[number]
        return entry.pattern.open_ended and entry.owner in self._of_marks

    def has_pages(self, path: str) -> bool:
        """Whether a job's page may have this path: that of a job route, or of a poll."""
        owners = (self._entries[number].owner for number in self._match_readings(path))
        return any(it is None or isinstance(it, Route) for it in owners)

    def _insert(self, pattern: Pattern, number: int) -> None:
        node = self._root
        for segment in pattern.segments:
            node = node.add_child(segment)
        if pattern.open_ended:
            node.below += (number,)
        else:
            node.here += (number,)

    def _match_readings(self, path: str) -> tuple[int, ...]:
        """However the app reads the path, it is covered, and no exemption is gained."""
        found = [set(_matches_from(self._root, iter(it.split("/")))) for it in readings(path)]
        certain, possible = set.intersection(*found), set.union(*found)
        return tuple(
            sorted(it for it in possible if it in certain or not self._entries[it].exempts)
        )

    def _make_plan(self, method: str, matches: tuple[int, ...]) -> Plan | None:
        entries = [self._entries[number] for number in matches]
        entries = [entry for entry in entries if entry.pattern.takes(method)]
        if is_jobs_api := any(entry.owner is None for entry in entries):  # No handler is reached.
            entries = [entry for entry in entries if entry.owner not in self._of_marks]

        breadths = dict.fromkeys(self._everywhere, -1)
        for pattern, limit, exempts in entries:
            if isinstance(limit, Limit) and not exempts:
                is_broad = pattern.open_ended and limit not in self._of_marks
                breadth = len(pattern.segments) if is_broad else _EXACT
                breadths[limit] = max(breadth, breadths.get(limit, -1))
        exempt = {entry.owner for entry in entries if entry.exempts}
        ranked = sorted(
            breadths.keys() - exempt, key=lambda it: (breadths[it], _slowness(it), it.name, it.cost)
        )
        # Limits of one name are one bucket, which the most specific of them charges.
        last_of_name = {limit.name: limit for limit in ranked}
        limits = tuple(limit for limit in ranked if last_of_name[limit.name] is limit)
        order_varies = any(
            breadths[first] == breadths[second] and not (first.fixed_rate and second.fixed_rate)
            for first, second in pairwise(limits)
        )

        pools = {it.owner.name: it.owner for it in entries if isinstance(it.owner, Capacity)}
        routes = [entry.owner for entry in entries if isinstance(entry.owner, Route)]
        routes = [it for it in routes if it in self._of_marks] or routes
        if not (limits or pools or routes or is_jobs_api):
            return None
        return Plan(
            limits=limits,
            breadths=tuple(breadths[limit] for limit in limits) if order_varies else (),
            pools=() if is_jobs_api else tuple(pools[name] for name in sorted(pools)),
            route=None if is_jobs_api else max(routes, key=_specificity, default=None),
            is_jobs_api=is_jobs_api,
            has_marks=any(entry.owner in self._of_marks for entry in entries),
        )


def _matches_from(node: _Node, segments: Iterator[str]) -> tuple[int, ...]:
    """Most paths have one way down, which this follows without a list or a call."""
    matches = node.below
    for segment in segments:
        if not segment:  # As in `split_path`.
            continue
        child = node.children.get(segment)
        if node.partial or (child is not None and node.wildcard is not None):
            rest = [*segments]
            for way in filter(None, (child, node.wildcard, *node.partial_children(segment))):
                matches += _matches_from(way, iter(rest))
            return matches
        if child is None and (child := node.wildcard) is None:
            return matches
        node = child
        if node.below:
            matches += node.below
    return matches + node.here


def _slowness(limit: Limit) -> tuple[float, int]:
    rate = limit.fixed_rate
    return (-rate.per_second, -rate.size) if rate else (0.0, 0)


def _specificity(route: Route) -> tuple[object, ...]:
    pattern = route.pattern
    fixed = [len(segment.replace(ANY_SEGMENT, "")) for segment in pattern.segments]
    method = pattern.method is not None, pattern.method == "HEAD"
    # The name comes last, so that the order of the list never decides.
    return not pattern.open_ended, len(fixed), fixed, method, route.name


def _remember(cache: dict[K, Plan | None], key: K, plan: Plan | None) -> None:
    if len(cache) >= _MOST_CACHED:  # Callers choose the keys. Starting over is thread-safe.
        cache.clear()
    cache[key] = plan
