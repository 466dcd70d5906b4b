"""Who waits for news of which job."""

import threading

from longrun.runtime.forks import reset_now_and_after_forks
from longrun.stores.protocol import Wake


class Watchers:
    def __init__(self) -> None:
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self.by_job: dict[str, set[Wake]] = {}

    def watch(self, job_id: str, wake: Wake) -> None:
        with self._lock:
            self.by_job.setdefault(job_id, set()).add(wake)

    def unwatch(self, job_id: str, wake: Wake) -> None:
        with self._lock:
            wakes = self.by_job.get(job_id, set())
            wakes.discard(wake)
            if not wakes:
                self.by_job.pop(job_id, None)

    def wake(self, job_id: str) -> None:
        for wake in list(self.by_job.get(job_id, ())):
            wake()

    def wake_all(self) -> None:
        for job_id in list(self.by_job):
            self.wake(job_id)
