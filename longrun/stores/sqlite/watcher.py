"""Tells this process's waiters what other processes have written. SQLite has no notifications."""

from collections.abc import Callable
from sqlite3 import Cursor

from longrun.core.errors import StoreUnavailable
from longrun.runtime.chore import Chore
from longrun.runtime.timers import Timers
from longrun.stores.sqlite.database import Database
from longrun.stores.watchers import Watchers

_LOOK_EVERY = 0.02


class Watcher:
    """While anyone waits, it reads one counter; only if that has moved, the running jobs."""

    def __init__(self, database: Database, timers: Timers) -> None:
        self.watchers = Watchers()
        self._database = database  # Its own, since a connection's counter skips its own commits.
        self._seen: tuple[Cursor, int] | None = None
        self._told_to_stop: set[str] = set()
        self._looker = Chore(timers, _LOOK_EVERY, self._look)

    def watch(self, job_id: str, wake: Callable[[], object]) -> None:
        self.watchers.add(job_id, wake)
        self._looker.schedule()

    def close(self) -> None:
        if not self.watchers.by_job:
            self._looker.cancel()
        self._database.close()

    def _look(self) -> bool:
        try:
            [running] = self._database.transact([self._running_if_changed], "BEGIN")
        except StoreUnavailable:  # The waiters find that out when they next read.
            running = None
        if running is not None:
            # Listed after the read, so a job that is newer than the read is woken needlessly,
            # and none that ended before it is missed.
            watched = list(self.watchers.by_job)
            stopping = {job_id for job_id in watched if running.get(job_id)}
            for job_id in (set(watched) - running.keys()) | (stopping - self._told_to_stop):
                self.watchers.wake(job_id)
            self._told_to_stop = stopping
        return bool(self.watchers.by_job)

    def _running_if_changed(self, db: Cursor) -> dict[str, int] | None:
        seen = (db, db.execute("PRAGMA data_version").fetchall()[0][0])
        if seen == self._seen:
            return None
        query = "SELECT id, stop_requested FROM jobs INDEXED BY running WHERE state = 'running'"
        running = dict(db.execute(query))
        self._seen = seen
        return running
