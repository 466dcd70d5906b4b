"""The counts from which a report is made."""

from collections import Counter, defaultdict

from longrun.simulation.report import Sample


class Tally:
    def __init__(self) -> None:
        self.answers: dict[tuple[int, str], int] = defaultdict(int)
        self.started = 0
        self.resumed = 0
        self.running = 0
        self.timeline: list[Sample] = []
        self._most_running = 0
        self._sampled: Counter[int] = Counter()

    def note_start(self, attempt: int) -> None:
        self.started += attempt == 1
        self.resumed += attempt > 1
        self.running += 1
        if self.running > self._most_running:
            self._most_running = self.running

    def sample(self, now: float, kept_bytes: int) -> None:
        by_status: Counter[int] = Counter()
        for (status, _), count in sorted(self.answers.items()):
            by_status[status] += count
        answers = dict(by_status - self._sampled)
        self.timeline.append(Sample(round(now, 3), answers, self._most_running, kept_bytes))
        self._sampled, self._most_running = by_status, self.running
