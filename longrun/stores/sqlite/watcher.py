"""Tells this process's waiters what any process has written. SQLite has no notifications."""

from functools import partial

from longrun.runtime.chore import Chore
from longrun.runtime.timers import Timers
from longrun.stores.protocol import Wake
from longrun.stores.sqlite.connection import Locked
from longrun.stores.sqlite.database import Database
from longrun.stores.watchers import Watchers

_NEWS = "SELECT id, stop_requested + appends FROM jobs WHERE +state = 'running' AND id IN ({})"
_IDS_PER_READ = 500


class Watcher(Watchers):
    """While anyone waits, it reads one counter; only if that has moved, the watched jobs."""

    def __init__(self, db: Database, timers: Timers) -> None:
        super().__init__()
        self.db = db  # Its own, since a connection's counter skips its own commits.
        self._version: object = None
        self._told: dict[str, int] = {}
        self._looker = Chore(timers, 0.02, self._look)

    def watch(self, job_id: str, wake: Wake) -> None:
        super().watch(job_id, wake)
        self._looker.schedule()

    def _look(self) -> bool:
        try:
            news = self.db.transact([partial(self._read_news)])[0] if self.by_job else None
        except Locked:
            news = None
        if isinstance(news, dict):  # After an error, the waiters find it out when they next read.
            told, self._told = self._told, news
            for job_id, count in news.items():
                if count < 0 or count != told.get(job_id, 0):
                    self.wake(job_id)
        return bool(self.by_job)

    async def _read_news(self) -> dict[str, int] | None:
        version = (self.db.query("PRAGMA data_version"), self.db.cursor)
        if version == self._version:
            return None
        # Listed after the counter is read, so a job that is watched later can only move it again.
        ids = list(self.by_job)
        news = dict.fromkeys(ids, -1)
        for start in range(0, len(ids), _IDS_PER_READ):
            some = ids[start : start + _IDS_PER_READ]
            news.update(self.db.query(_NEWS.format(",".join("?" * len(some))), some))
        self._version = version
        return news
