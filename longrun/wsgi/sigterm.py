"""Drains jobs on SIGTERM under servers that would just die of it, such as waitress."""

import _thread
import os
import signal
import threading
from types import FrameType
from weakref import WeakSet

from longrun.engine.engine import Engine
from longrun.runtime.threads import THREADS, run_blocking

_engines: WeakSet[Engine] = WeakSet()


def drain_on_sigterm(engine: Engine) -> None:
    """A server with a handler of its own exits properly, and the exit drains."""
    _engines.add(engine)
    is_unhandled = signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    if is_unhandled and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, _on_signal)


def _on_signal(number: int, frame: FrameType | None) -> None:
    # Some servers install a handler later, and call the one that they found from theirs.
    if signal.getsignal(number) is _on_signal:
        signal.signal(number, signal.SIG_DFL)
        # The main thread goes on serving. `Thread.start` would wait, which gevent forbids here.
        _thread.start_new_thread(_drain_and_die, (number,))


def _drain_and_die(number: int) -> None:
    try:
        for engine in list(_engines):
            run_blocking(engine.shutdown.drain(THREADS))
    finally:
        os.kill(os.getpid(), number)
