"""`as_job` and `limited`: a policy that stands on a handler, until an app shows its paths."""

import atexit
import inspect
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any, TypeVar
from weakref import WeakSet

from longrun.core.errors import ConfigError
from longrun.core.policy import Kind, Limit
from longrun.http.routes import Route

logger = logging.getLogger("longrun")

H = TypeVar("H")

# Each mark has an attribute of its own, so that `functools.wraps` merges marks and drops none.
_ATTRIBUTE = "_longrun_mark_"
_numbers = itertools.count()
UNREACHED: WeakSet["Mark"] = WeakSet()  # No route that has been read so far leads to these.
_before_any_mark: WeakSet[Any] | None = WeakSet()  # The hosts that wait for the first.


class Mark:
    """One use of a decorator. `rule` still lacks its pattern."""

    def __init__(self, rule: Route | Limit, is_named: bool, handler: object) -> None:
        self.rule = rule
        self.is_named = is_named  # Whether its kind or its bucket has a name already.
        self.number = next(_numbers)
        named: Any = handler if hasattr(handler, "__qualname__") else type(handler)
        self.handler_name: str = named.__name__
        self._place = f"{named.__module__}.{named.__qualname__}"

    def __repr__(self) -> str:
        return f"@{'as_job' if isinstance(self.rule, Route) else 'limited'} on {self._place}"

    def __deepcopy__(self, _: object) -> "Mark":
        return self  # A framework may copy a handler for each router that has it.


def as_job(kind: Kind | None = None, **options: Any) -> Callable[[H], H]:
    """Run a handler, view, view class, method or action as a job, on every URL that reaches it.

    Args:
        kind: By default, one with the default settings that is named after its first URL.
        **options: The keywords of `Route`.
    """
    if callable(kind):
        raise ConfigError("write @as_job(), with the brackets")
    return partial(_mark, Route("/", kind, **options), kind is not None)


def limited(rate: Any, **options: Any) -> Callable[[H], H]:
    """Limit the requests to a handler. All its URLs share the bucket.

    Args:
        rate: Such as "5/minute", or a function of the `Caller`.
        **options: The keywords of `Limit`, but for `on`. Handlers with one `name` share a bucket.
    """
    if "on" in options:
        raise ConfigError("limited takes no on=: it holds on every URL of its handler")
    return partial(_mark, Limit(rate, **options), options.get("name") is not None)


def _mark(rule: Route | Limit, is_named: bool, handler: H) -> H:
    # A method's descriptor, or a framework's wrapper, stands for its function.
    target: Any = getattr(handler, "__func__", handler)
    target = target if inspect.isclass(target) else getattr(target, "fn", target)
    mark = Mark(rule, is_named, target)
    if not callable(target) or not hasattr(target, "__dict__"):
        raise ConfigError(f"{mark!r} needs a handler: a function, a method or a view class")
    setattr(target, f"{_ATTRIBUTE}{mark.number}", mark)
    # Django's `method_decorator` tries a decorator on a stand-in, and then on each request.
    if not isinstance(target, partial):
        UNREACHED.add(mark)
    global _before_any_mark
    waiting, _before_any_mark = _before_any_mark or (), None
    for host in waiting:
        host.watch_routes()
    return handler


def watch_routes_once_marked(host: Any) -> None:
    """A process without marks never pays for looking."""
    if _before_any_mark is None:
        host.watch_routes()
    else:
        _before_any_mark.add(host)


@cache
def warn_at_exit_if_unused() -> None:
    """A mark wraps nothing, so without an app no code of longrun's runs any sooner."""
    atexit.register(_warn_if_unused)


def note_an_app() -> None:
    atexit.unregister(_warn_if_unused)


def _warn_if_unused() -> None:
    for mark in sorted(UNREACHED, key=lambda it: it.number)[:1]:
        logger.warning("%r had no effect in this process: no app had install(app, lr)", mark)


def marks_on(parts: Iterable[object]) -> list[Mark]:
    """The marks on `parts`, on what they wrap and on their base classes, in that order."""
    marks: dict[Mark, None] = {}
    for part in parts:
        for layer in _layers(part, set()):
            names = getattr(layer, "__dict__", {})
            own = [names[it] for it in names if it.startswith(_ATTRIBUTE)]
            marks |= dict.fromkeys(sorted(own, key=lambda it: -it.number))
    return list(marks)


def in_force(marks: list[Mark]) -> list[Mark]:
    """Every limit holds, and only the first `as_job`: a method's comes before its class's."""
    jobs = [it for it in marks if isinstance(it.rule, Route)]
    return [it for it in marks if it not in jobs[1:]]


def names_used_by(function: object, modules: tuple[str, ...] = ("",)) -> set[str]:
    """The globals and attributes that it names, or what it wraps does, within `modules`."""
    return {
        name
        for it in _layers(function, set())
        if inspect.isfunction(it) and it.__globals__.get("__name__", "").startswith(modules)
        for name in it.__code__.co_names
    }


def knows_of_options(function: object) -> bool:
    """Whether it, or what it wraps, names that method or a preflight. Nothing else would tell."""
    names, constants = names_used_by(function), set[object]()
    for it in filter(inspect.isfunction, _layers(function, set())):
        for constant in it.__code__.co_consts:
            constants.update(constant if isinstance(constant, tuple | frozenset) else [constant])
    return "OPTIONS" in constants | names or any("preflight" in it.lower() for it in names)


def _layers(part: Any, seen: set[int]) -> Iterator[object]:
    if not callable(part) or id(part) in seen:
        return
    seen.add(id(part))
    if inspect.isclass(part):
        yield from part.__mro__
        return
    yield part
    for inner in _wrapped_by(part):
        yield from _layers(inner, seen)


def _wrapped_by(part: Any) -> list[Any]:
    if isinstance(part, partial):
        return [part.func]
    if inspect.ismethod(part):
        return [part.__func__]
    if "__wrapped__" in getattr(part, "__dict__", ()):
        return [part.__wrapped__]
    if not inspect.isfunction(part):
        return [type(part).__call__, type(part)]
    # A decorator that leaves out `wraps` still passes on any arguments to a function that it holds.
    code = part.__code__
    if not code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        return []
    held = []
    for cell in part.__closure__ or ():
        try:
            held.append(cell.cell_contents)
        except ValueError:  # A variable that has no value yet.
            pass
    return [it for it in held if inspect.isroutine(it)]
