"""Pausing a worker on the chosen side of SQLite's write lock."""

import contextlib
import sqlite3

from tests.support.processes import eventually


def is_write_locked(store):
    if not store.startswith("sqlite:///"):
        return False
    # Long enough to tell a paused writer from another worker's passing write.
    with contextlib.closing(sqlite3.connect(store.removeprefix("sqlite:///"), timeout=0.5)) as db:
        try:
            db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
    return False


def pause(worker, store, *, in_a_write):
    def is_caught():
        worker.pause()
        if is_write_locked(store) == in_a_write:
            return True
        worker.resume()
        return False

    eventually(is_caught, timeout=60, every=0.001)
