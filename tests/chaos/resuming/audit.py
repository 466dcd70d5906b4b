"""Holds what clients were told against what the handlers did."""

from collections import Counter, defaultdict

from tests.chaos.resuming.rules import STEPS


class Story:
    """One job, by the ledger."""

    def __init__(self):
        self.attempts = []  # The number and the worker of each.
        self.runs = defaultdict(list)  # By step: the attempt and the result of each run.
        self.told = set()  # The outcomes that `on_end` got.
        self.answers = set()
        self.last_outcome = None


class Audit:
    """`exchanges` are in the order of their replies, and end with a replay of every key."""

    def __init__(self, lines, exchanges):
        self.violations = []
        self._jobs, self._ids, self._harmed = defaultdict(Story), defaultdict(set), set()
        for line in lines:
            self._read(*line)
        for it in exchanges:
            if it.job_id:
                self._ids[it.key].add(it.job_id)
                self._jobs[it.job_id].last_outcome = it.outcome
            if it.body is not None:
                self._jobs[it.job_id].answers.add(it.body.decode())
        self.violations += [f"two jobs: {key}" for key, ids in self._ids.items() if len(ids) > 1]
        for job_id, job in self._jobs.items():
            for what in (*self._faults_in_steps(job), *self._faults_in_end(job)):
                self.violations.append(f"{what}: {job_id} {vars(job)}")

        jobs = self._jobs.values()
        self.counts = {
            "jobs": len(jobs),
            **{f"  {it}": n for it, n in Counter(job.last_outcome for job in jobs).items()},
            "jobs resumed": sum(any(it > 1 for it, _ in job.attempts) for job in jobs),
            "jobs interrupted for a time": sum(
                job.told >= {"INTERRUPTED", "COMPLETED"} for job in jobs
            ),
            "steps": sum(len(job.runs) for job in jobs),
            "repeatable steps run again": sum(len(it) - 1 for j in jobs for it in j.runs.values()),
        }

    def _read(self, word, name, *rest):
        if word == "harmed":
            self._harmed.add(name)
        elif word == "attempt":
            self._jobs[name].attempts.append((int(rest[0]), rest[2]))
            self._ids[rest[1]].add(name)
        elif word == "step":
            self._jobs[name].runs[rest[1]].append((int(rest[0]), rest[2]))
        else:
            self._jobs[name].told.add(rest[0])

    def _faults_in_steps(self, job):
        if len(dict(job.attempts)) < len(job.attempts):
            yield "an attempt ran twice"
        stored_by = float("inf")  # A step that is not repeatable waits for all earlier results.
        for name, is_repeatable in reversed(STEPS.items()):
            attempts = sorted(attempt for attempt, _ in job.runs.get(name, ()))
            if len(attempts) > 1 and not is_repeatable:
                yield "started twice"
            elif attempts and attempts[-1] > stored_by:
                yield "a stored step ran again"
            elif len(attempts) > 1 and not self._was_harmed(job):
                yield "a hand-over lost a step"
            if attempts and not is_repeatable:
                stored_by = min(stored_by, attempts[0])

    def _faults_in_end(self, job):
        if len(job.answers) > 1:
            yield "answer changed"
        for attempt, *results in map(str.split, job.answers):
            if int(attempt) < max(job.attempts, default=(0,))[0]:
                yield "an earlier attempt's answer stands"
            for name, result in zip(STEPS, results, strict=True):
                if result not in (it for _, it in job.runs.get(name, ())):
                    yield "a result that the step never gave"
        outcome = {"answer": "COMPLETED", "job_interrupted": "INTERRUPTED"}.get(job.last_outcome)
        if outcome is None:
            yield "never ended"
        elif outcome not in job.told:
            yield "on_end was not called"
        if outcome == "INTERRUPTED" and job.answers:
            yield "answer lost"
        if "INTERRUPTED" in (outcome, *job.told) and not self._was_harmed(job):
            yield "interrupted with no kill or pause"

    def _was_harmed(self, job):
        return any(worker in self._harmed for _, worker in job.attempts)
