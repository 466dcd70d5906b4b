"""Finds what is due without looking at what is not."""

import math
from collections import OrderedDict

from longrun.core.record import Record


class ExpiryQueue:
    """Jobs, each due some delay after its end.

    Those with one delay fall due in the order in which they ended, so a queue for each delay
    keeps them in order without sorting.
    """

    def __init__(self) -> None:
        self._queues: dict[float, OrderedDict[str, Record]] = {}
        self.next_due = math.inf  # Nothing is due before this.

    def add(self, job: Record, delay: float) -> None:
        queue = self._queues.get(delay)
        if queue is None:
            queue = self._queues[delay] = OrderedDict()
        queue[job.id] = job
        if job.ended_at + delay < self.next_due:
            self.next_due = job.ended_at + delay

    def discard(self, job: Record, delay: float) -> None:
        queue = self._queues.get(delay)
        if queue is not None:
            queue.pop(job.id, None)

    def pop_due(self, now: float, most: int) -> list[Record]:
        due: list[Record] = []
        self.next_due = math.inf
        for delay, queue in list(self._queues.items()):
            for job in queue.values():
                if job.ended_at + delay > now or len(due) >= most:
                    self.next_due = min(self.next_due, job.ended_at + delay)
                    break
                due.append(job)
            for job in due:
                queue.pop(job.id, None)
            if not queue:
                del self._queues[delay]
        return due
