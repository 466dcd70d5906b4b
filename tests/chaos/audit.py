"""Holds a run's ledger and its clients' exchanges to the three promises."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.chaos.rules import CAP
from tests.processes.deployment import LEASE

_EXPECTED = {
    "answer",
    "running",
    "no_reply",
    "job_interrupted",
    "job_capacity_busy",
    "server_busy",
    "store_unavailable",
}
# Redis counts a lease in milliseconds, and on another clock.
_SURE_LEASE = LEASE - 0.01


@dataclass
class Run:
    """One start of a handler."""

    key: str
    account: str
    worker: str
    start: float
    end: float = math.inf


class Audit:
    """`exchanges` were made during the faults, and `replays` once all was calm again.

    `outages` are the spans of the store's faults. Unless it `holds_answers`, a job that ends in
    one answers its own request, and others read it as unfinished until it is stored.
    """

    def __init__(self, ledger_lines, exchanges, replays, outages=(), holds_answers=False):
        self._outages = outages
        self._holds_answers = holds_answers
        self._stored_at = {}
        self.violations = []
        self.counts = {}
        self._runs = {}
        self._starts = Counter()
        self._leased_until = {}
        self._gone_at = {}
        for event, *words in ledger_lines:
            getattr(self, f"_read_{event}")(*words)
        self._check_starts()
        self._check_caps()
        self._check_answers(exchanges, replays)

    def _read_claim(self, job_id, sent):
        self._leased_until[job_id] = float(sent) + _SURE_LEASE

    def _read_renew(self, sent, done, *job_ids):
        if any(began - LEASE < float(done) < ended for began, ended in self._outages):
            return  # A renewal waits for no disk and no replica, so the store may have lost it.
        for job_id in job_ids:
            # One that came back later may have found the lease gone, and then it renewed nothing.
            if float(done) < self._leased_until[job_id]:
                self._leased_until[job_id] = float(sent) + _SURE_LEASE

    def _read_start(self, job_id, key, account, worker, at):
        self._runs[job_id] = Run(key, account, worker, float(at))
        self._starts[key] += 1

    def _read_end(self, job_id, at):
        self._runs[job_id].end = float(at)

    def _read_late(self, job_id, at):
        self._stored_at[job_id] = float(at)

    def _read_gone(self, worker, at):
        self._gone_at[worker] = float(at)

    def _check_starts(self):
        self.counts["handlers started"] = self._starts.total()
        for key, count in self._starts.items():
            if count > 1:
                self.violations.append(f"started twice: {key} ran {count} times")

    def _check_caps(self):
        """A job counts until its handler ends, its worker is gone, or its lease may have lapsed.

        A paused worker's handler goes on after its slot was given to another. That is the price
        of freeing a dead worker's slots, since nobody can tell the two apart.
        """
        changes, lapsed, most = defaultdict(list), 0, 0
        for job_id, run in self._runs.items():
            stopped = min(run.end, self._gone_at.get(run.worker, math.inf))
            lapsed += self._leased_until[job_id] < stopped
            until = min(stopped, self._leased_until[job_id])
            if run.start < until:
                changes[run.account] += [(run.start, 1), (until, -1)]
        for account, steps in changes.items():
            running = 0
            for at, step in sorted(steps):
                running += step
                most = max(most, running)
                if step > 0 and running > CAP:
                    self.violations.append(f"cap exceeded: {account} ran {running} jobs at {at}")
        self.counts["handlers that outlived their lease"] = lapsed
        self.counts[f"most jobs of an account at once (cap {CAP})"] = most

    def _check_answers(self, exchanges, replays):
        answers, interrupted = {}, set()
        for it in sorted([*exchanges, *replays], key=lambda it: it.received):
            if it.outcome not in _EXPECTED:
                self.violations.append(f"unexpected reply: {it}")
            elif it.outcome == "job_interrupted":
                interrupted.add(it.key)
            elif it.outcome == "answer":
                run = self._runs.get(it.job_id)
                if run is None or run.key != it.key or it.body.split()[0] != it.key.encode():
                    self.violations.append(f"wrong answer: {it}")
                answers.setdefault(it.key, it)
            first = answers.get(it.key)
            if first is not None and self._contradicts(it, first):
                self.violations.append(f"answer changed: {first} and then {it}")

        last = {it.key: it for it in replays}
        for key in self._starts:
            promised = {"answer"} if key in answers else {"job_interrupted"}
            if key not in last or last[key].outcome not in promised:
                self.violations.append(f"no final outcome: {key} replayed as {last.get(key)}")
        self.counts["answers replayed at the end"] = len(answers.keys() & last.keys())
        self.counts["jobs interrupted for good"] = len(interrupted - answers.keys())
        self.counts["interruptions replaced by a late answer"] = len(interrupted & answers.keys())
        self.counts["outcomes stored after an outage"] = len(self._stored_at)

    def _contradicts(self, later, first):
        if later.outcome == "answer":
            return (later.job_id, later.body) != (first.job_id, first.body)
        is_owed = later.sent < self._stored_at.get(first.job_id, 0) and not self._holds_answers
        if is_owed and later.outcome in ("running", "job_interrupted"):
            return False
        return later.sent > first.received and later.outcome not in (
            "no_reply",
            "store_unavailable",
        )
