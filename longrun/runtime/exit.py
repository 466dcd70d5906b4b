"""The last moment at which work can still finish, for servers that announce no shutdown."""

import threading
from collections.abc import Callable
from functools import cache
from weakref import WeakMethod

from longrun.runtime.timers import real_monotonic

_callbacks: list[WeakMethod[Callable[[float], None]]] = []


def call_at_exit(method: Callable[[float], None]) -> None:
    """Call `method`, if its object still lives, with the real time at which the exit began."""
    _register()
    _callbacks.append(WeakMethod(method, _callbacks.remove))


@cache
def _register() -> None:
    # `atexit` runs once thread pools have stopped taking work. These hooks run before that, last
    # registered first, so the pools' own hook must be in place before ours.
    import concurrent.futures.thread  # noqa: F401

    try:
        threading._register_atexit(_call_all)  # type: ignore[attr-defined]
    except RuntimeError:  # The exit has begun already. Leases cover what is left.
        pass


def _call_all() -> None:
    began = real_monotonic()
    for reference in list(_callbacks):
        if method := reference():
            method(began)
    _callbacks.clear()  # A reference that removes itself as its class is torn down prints an error.
