"""Pausing a worker outside SQLite's write lock."""

import contextlib
import sqlite3

from tests.support.processes import eventually


def connect(store):
    # Long enough to tell a paused writer from another worker's passing write.
    return sqlite3.connect(store.removeprefix("sqlite:///"), timeout=0.5, isolation_level=None)


def is_write_locked(store):
    if not store.startswith("sqlite:///"):
        return False
    with contextlib.closing(connect(store)) as db:
        try:
            db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
    return False


def pause(worker, store):
    def is_caught():
        worker.pause()
        if not is_write_locked(store):
            return True
        worker.resume()
        return False

    eventually(is_caught, timeout=60, every=0.001)
