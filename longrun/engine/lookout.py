"""Has a worker hear at once that a job of its own was abandoned."""

from collections.abc import Callable, Sequence
from functools import partial

from longrun.engine.roster import Roster
from longrun.engine.run import Run
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.timers import Timers
from longrun.stores.protocol import News

_SLOW = 1.0
_MOST_WATCHED = 100


class Lookout:
    """Some stores poll for news, so it watches only the jobs that have run longest.

    Any other hears with its next renewal.
    """

    def __init__(self, news: News, roster: Roster, waits: Timers) -> None:
        self._news = news
        self._roster = roster
        self._waits = waits
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._wakes: dict[str, Callable[[], None]] = {}

    def watch(self, runs: Sequence[Run]) -> None:
        """Of these, which are the oldest first, and of no others. Renew them after this."""
        long_ago = self._waits.now() - _SLOW
        wanted = {run.claim.id for run in runs[:_MOST_WATCHED] if run.began <= long_ago}
        for job_id in self._wakes.copy().keys() - wanted:
            self._unwatch(job_id)
        for job_id in wanted - self._wakes.copy().keys():
            wake = self._wakes[job_id] = partial(self._hear, job_id)
            self._news.watch(job_id, wake)

    def _hear(self, job_id: str) -> None:
        if run := self._roster.find(job_id):
            run.renew_soon()
        else:
            self._unwatch(job_id)

    def _unwatch(self, job_id: str) -> None:
        if wake := self._wakes.pop(job_id, None):
            self._news.unwatch(job_id, wake)
