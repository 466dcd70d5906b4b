"""Finds what is due without looking at what is not."""

import math
from collections import OrderedDict

from longrun.core.record import Record


class _Line(OrderedDict[str, Record]):
    """Jobs of one delay, in the order of their ends."""

    last_ended_at = -math.inf


class ExpiryQueue:
    """Jobs, each due some delay after its end.

    Those with one delay nearly always arrive in the order in which they fall due, so appending
    keeps them sorted. One that is early, as after the clock has stepped back, joins another line.
    """

    def __init__(self) -> None:
        self._lines: dict[float, list[_Line]] = {}
        self.next_due = math.inf  # Nothing is due before this.

    def add(self, job: Record, delay: float) -> None:
        ended_at = job.ended_at
        for line in self._lines.get(delay, ()):
            if line.last_ended_at <= ended_at:
                break
        else:
            line = _Line()
            self._lines.setdefault(delay, []).append(line)
        line[job.id], line.last_ended_at = job, ended_at
        if ended_at + delay < self.next_due:
            self.next_due = ended_at + delay

    def discard(self, job: Record, delay: float) -> None:
        for line in self._lines.get(delay, ()):
            line.pop(job.id, None)

    def pop_due(self, now: float, most: int) -> list[Record]:
        due: list[Record] = []
        self.next_due = math.inf
        for delay, lines in self._lines.items():
            for line in lines:
                while line:
                    due_at = next(iter(line.values())).ended_at + delay
                    if due_at > now or len(due) >= most:
                        self.next_due = min(self.next_due, due_at)
                        break
                    due.append(line.popitem(last=False)[1])
        self._lines = {
            delay: left for delay, lines in self._lines.items() if (left := [*filter(None, lines)])
        }
        return due
