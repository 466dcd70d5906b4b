"""The store over two SQLite files: one for jobs, and one beside it for limits."""

import os
import sqlite3
from functools import partial
from pathlib import Path

from longrun.core.errors import StoreMisconfigured
from longrun.runtime.clock import SYSTEM_CLOCK
from longrun.stores.protocol import LIMIT_PATIENCE, Session, Terms
from longrun.stores.sqlite.database import Database
from longrun.stores.sqlite.jobs import SQLiteJobs
from longrun.stores.sqlite.limits import SQLiteLimits
from longrun.stores.sqlite.search import SQLiteSearch
from longrun.stores.sqlite.watcher import Watcher


class SQLiteStore:
    """Jobs and limits for all the processes of one host. The file must be on a local disk.

    Args:
        create: Whether to make the file, on first use, if it does not exist.
    """

    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        if sqlite3.sqlite_version_info < (3, 24):
            raise StoreMisconfigured(
                f"longrun needs SQLite 3.24 or later, and this Python has {sqlite3.sqlite_version}"
            )
        if os.fspath(path) in ("", ":memory:") or "\0" in os.fspath(path):
            raise StoreMisconfigured(
                "a SQLite store needs a file's name; for no file, use memory://"
            )
        # Resolved now, since a server may change its folder later.
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        folder = self.path.parent
        if not os.path.isdir(folder):
            raise StoreMisconfigured(f"the folder of {self.path} does not exist: create {folder}")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise StoreMisconfigured(
                f"the folder {folder} cannot be written: check its permissions"
            )
        if os.path.isdir(self.path):
            raise StoreMisconfigured(f"{self.path} is a folder: name a file in it")
        exists = os.path.exists(self.path)
        if exists:
            Database(self.path, "jobs", SYSTEM_CLOCK, LIMIT_PATIENCE).inspect()
        if not create and not (exists and self.path.stat().st_size):
            raise StoreMisconfigured(f"there is no store at {self.path}: check the path")

    def open(self, terms: Terms) -> Session:
        connection = partial(Database, self.path, "jobs", terms.clock, terms.patience)
        searcher = SQLiteSearch(connection(), terms)
        jobs = SQLiteJobs(connection(), searcher, terms)
        news = Watcher(connection(), terms.clock.real)
        # A file apart, so that counting a request never waits behind a job's fsync.
        limits = SQLiteLimits(Path(f"{self.path}-limits"), terms)

        def close() -> None:
            for sweeper in (jobs.sweeper, limits.sweeper):
                sweeper.cancel()
            for db in (jobs.db, searcher.db, news.db, limits.db):
                db.close()

        return Session(jobs, news, limits, limits, close)
