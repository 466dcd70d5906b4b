"""Under gevent a thread is a greenlet, which stands still while any handler blocks the hub."""

import sys
from collections.abc import Callable
from weakref import WeakMethod


def repeat_on_real_thread(seconds: float, method: Callable[[], object]) -> None:
    """If gevent has replaced threads, call `method` regularly while its object lives."""
    monkey = sys.modules.get("gevent.monkey")
    if monkey is None or not monkey.is_module_patched("threading"):
        return
    reference, sleep = WeakMethod(method), monkey.get_original("time", "sleep")

    def repeat() -> None:
        sleep(seconds)
        while alive := reference():
            alive()
            del alive
            sleep(seconds)

    monkey.get_original("_thread", "start_new_thread")(repeat, ())
