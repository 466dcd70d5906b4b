"""Hears the signal that stops a server, and passes it on. This is longrun's only handler."""

import _thread
import os
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, Protocol
from weakref import WeakKeyDictionary

_TIME_TO_SEND_LAST_ANSWERS = 0.25
# granian replaces our handler once the app is loaded, and serves from other threads. They call the
# main thread back with this signal, which is otherwise ignored.
_KNOCK: int = getattr(signal, "SIGURG", 0)


class Listener(Protocol):
    def begin_to_stop(self) -> None:
        """Called on a thread of its own, as is `finish_stopping` after it."""

    def finish_stopping(self) -> None: ...


_listeners: WeakKeyDictionary[Listener, bool] = WeakKeyDictionary()  # Whether each goes first.
_replaced: dict[int, Any] = {}
_masks: dict[int, set[int | signal.Signals]] = {}  # Of the threads that are forking.


def listen(listener: Listener, *, before_the_server: bool) -> bool:
    """Return whether the signal would have been heard before this call.

    Args:
        before_the_server: Hold the signal back until the listener has finished stopping.
    """
    _listeners[listener], main = before_the_server, threading.main_thread()
    was_heard = signal.getsignal(signal.SIGTERM) is _hear
    if threading.current_thread() is main:  # No other may set a handler.
        _set_handlers()
    elif not was_heard and _KNOCK and signal.getsignal(_KNOCK) is _set_handlers and main.ident:
        signal.pthread_kill(main.ident, _KNOCK)
    return was_heard


def _set_handlers(*_: object) -> None:
    # Ctrl-C is left alone unless a server takes it for a stop too.
    for number in (signal.SIGTERM, signal.SIGINT) if servers_handler() else (signal.SIGTERM,):
        if signal.getsignal(number) not in (
            _hear,
            signal.default_int_handler,
            signal.SIG_IGN,
            None,
        ):
            _replaced[number] = signal.signal(number, _hear)
    if _KNOCK and _replaced.get(signal.SIGTERM) is signal.SIG_DFL and not signal.getsignal(_KNOCK):
        _replaced[_KNOCK] = signal.signal(_KNOCK, _set_handlers)


def servers_handler() -> Callable[..., object] | None:
    handler = signal.getsignal(signal.SIGTERM)
    handler = _replaced[signal.SIGTERM] if handler is _hear else handler
    return handler if callable(handler) else None


def _hear(number: int, frame: FrameType | None) -> None:
    # Some servers set a handler later, and call the one that they found from theirs.
    must_pass_on = signal.getsignal(number) is _hear
    _step_aside()  # So a second signal is not held up.
    handler = _replaced[number]
    goes_first = must_pass_on and (not callable(handler) or any(_listeners.values()))
    # The main thread goes on serving. `Thread.start` would wait, which gevent forbids here.
    _thread.start_new_thread(_stop, (number if goes_first else None,))
    if must_pass_on and not goes_first:
        handler(number, frame)


def _stop(held_back: int | None) -> None:
    try:
        listeners = list(_listeners)
        for listener in listeners:
            listener.begin_to_stop()
        for listener in listeners:
            listener.finish_stopping()
    finally:
        if held_back is not None:
            time.sleep(_TIME_TO_SEND_LAST_ANSWERS)
            os.kill(os.getpid(), held_back)


def _step_aside() -> None:
    for number, handler in _replaced.items():
        if signal.getsignal(number) in (_hear, _set_handlers):
            signal.signal(number, handler)


def _before_fork() -> None:
    # Python drops a signal that reaches a child before the child's first line.
    _masks[threading.get_ident()] = signal.pthread_sigmask(signal.SIG_BLOCK, list(_replaced))


def _after_fork() -> None:
    if (mask := _masks.pop(threading.get_ident(), None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _in_child() -> None:
    _step_aside()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
