"""A forked child inherits its parent's locks and sockets, but none of the threads behind them."""

import os
import threading
from typing import Protocol
from weakref import WeakKeyDictionary


class Resettable(Protocol):
    def reset(self) -> None:
        """Take the state of a new object: no thread, no connection, no lock held."""


_registered: WeakKeyDictionary[Resettable, None] = WeakKeyDictionary()


def reset_now_and_after_forks(owner: Resettable) -> None:
    owner.reset()
    _registered[owner] = None


class ForkSafeLock:
    """Holds a lock that is free in a forked child, whoever had it in the parent."""

    def __init__(self) -> None:
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self.lock = threading.Lock()


def _reset_all() -> None:
    for owner in list(_registered):
        owner.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
