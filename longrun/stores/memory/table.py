"""One namespace's jobs in memory, and the indexes around them. The caller holds the lock."""

import heapq
import math

from msgspec.structs import replace

from longrun.core.account_lru import Allowance
from longrun.core.claim import STARTED, Admission, Claim, admit
from longrun.core.errors import ResultTooLarge
from longrun.core.job_state import EXPIRED, FORGOTTEN, INTERRUPTED, RUNNING, State
from longrun.core.outcome import OF_ATTEMPTS, Blob, Outcome
from longrun.stores.answers import note_number
from longrun.stores.memory.account import Account, Entry
from longrun.stores.memory.budget import ACCOUNT_BYTES, RECORD_BYTES, Budget, weigh


class JobTable:
    def __init__(self, namespace: str, budget: Budget, tables: dict[str, "JobTable"]) -> None:
        self.accounts: dict[str, Account] = {}
        self.running: dict[str, Entry] = {}
        self.owing: dict[str, Entry] = {}  # Those with an `end_due`.
        self.withdrawn: dict[str, float] = {}  # Until when each id starts nothing.
        self._namespace = namespace
        self._budget = budget
        self._tables = tables  # All that share the budget.
        self._due: dict[int, dict[str, Entry]] = {}  # Ended jobs, by `Entry.due`.
        self._seconds: list[int] = []  # A heap of those keys.

    def find(self, name: str, job_id: str, now: float, lease_now: float) -> Entry | None:
        account = self.accounts.get(name)
        if account is None or (job := account.jobs.get(job_id)) is None:
            return None
        is_alive = job.state is RUNNING and lease_now < job.alive_until
        return job if is_alive or self.settle(job, now, lease_now) else None

    def find_earlier(self, claim: Claim, now: float, lease_now: float) -> Entry | None:
        account = self.accounts.get(claim.account)
        if account is None:
            return None
        if job := account.jobs.get(claim.id) or account.keys.get(claim.key):
            return job if self.settle(job, now, lease_now) else None
        if claim.twin and not claim.key:
            for job in [it for it in account.unended.values() if claim.joins(it.claim)]:
                if self.settle(job, now, lease_now) and job.state is RUNNING:
                    return job
        return None

    def start(
        self, job: Entry, max_running: int, has_room: bool, now: float, lease_now: float
    ) -> Admission:
        claim, budget, running = job.claim, self._budget, 0
        account = self.accounts.get(claim.account) or Account(self._namespace, claim.account)
        if len(account.unended) >= max_running:
            running = self._count_running(account, claim.kind, now, lease_now)
        if request_bytes := job.pieces and job.bytes_in(OF_ATTEMPTS):
            has_room = has_room and budget.admits_growth_of(account, request_bytes)
        admission = admit(running, max_running, has_room and budget.admits_job_of(account))
        if admission is not STARTED:
            return admission
        if not account.jobs:
            self.accounts[account.name] = account
            budget.used += ACCOUNT_BYTES
        job.position = account.last_position = account.last_position + 1
        account.jobs[claim.id] = account.unended[claim.id] = self.running[claim.id] = job
        if claim.key:
            account.keys[claim.key] = job
        if claim.has_on_end:
            self.owe_end(job, 0.0)
        budget.pin(account)
        budget.used += RECORD_BYTES
        if request_bytes:
            budget.charge_growth(account, job, request_bytes)
        if budget.used > budget.size:
            self._shed(None)
        return STARTED

    def finish(
        self, job: Entry, outcome: Outcome, allowance: Allowance, now: float, lease_now: float
    ) -> int:
        claim, answer, budget = job.claim, outcome.answer, self._budget
        account, weight = self.accounts[claim.account], weigh(answer)
        if answer is not None and weight > budget.size - budget.pinned:
            raise ResultTooLarge
        if job.pieces is not None:
            job.erase(outcome.erases())
            budget.charge_growth(account, job, job.bytes_in(OF_ATTEMPTS) - job.grown)
        if job.state is not RUNNING:
            self._drop_answer(account, job)
        self.end(job, outcome.state, now)
        account.unended.pop(claim.id, None)
        job.answer, job.progress, job.weight = answer, outcome.progress, weight
        if outcome.frees_key and claim.key:
            self._free_key(account, job)
        budget.charge_answer(account, weight)
        if outcome.note:
            job.pieces = {**(job.pieces or {}), note_number(job.attempt): outcome.note}
            self.charge(job, len(outcome.note))
        lru = account.lru
        lru.add(claim.id, 0 if answer is None else len(answer.body))
        if now + claim.keep < account.first_expiry:
            account.first_expiry = now + claim.keep

        evicted = 0
        while allowance.is_exceeded_by(len(lru), lru.size):
            if account.first_expiry <= now:  # The expired must not crowd out the others.
                self._settle_kept(account, now, lease_now)
            else:
                self._expire(account, account.jobs[next(iter(lru))])
                evicted += 1
        return evicted + self._shed(job) if budget.used > budget.size else evicted

    def charge(self, job: Entry, weight: int) -> None:
        """Count something that goes with a job's answer."""
        job.weight += weight
        self._budget.charge_answer(self.accounts[job.claim.account], weight)

    def grow(self, job: Entry, weight: int) -> None:
        """Make room for more of a job's stream, request or steps."""
        budget, account = self._budget, self.accounts[job.claim.account]
        if not budget.admits_growth_of(account, weight):
            raise ResultTooLarge
        budget.charge_growth(account, job, weight)
        self._shed(job)

    def reopen(self, job: Entry, max_running: int, now: float, lease_now: float) -> bool:
        claim, account, progress = job.claim, self.accounts[job.claim.account], job.progress
        if not job.may_be_reopened():
            return False
        if self._count_running(account, claim.kind, now, lease_now) >= max_running:
            return False
        self._drop_answer(account, job)
        if job.due is not None:
            del self._due[job.due][claim.id]
        job.state, job.progress, job.due = RUNNING, progress, None
        account.unended[claim.id] = self.running[claim.id] = job
        if not claim.key:
            self._budget.pin(account)
        if claim.has_on_end:
            self.owe_end(job, 0.0)
        return True

    def owe_end(self, job: Entry, due: float | None) -> None:
        job.end_due = due
        if due is None:
            self.owing.pop(job.claim.id, None)
        else:
            self.owing[job.claim.id] = job

    def end(self, job: Entry, state: State, now: float) -> None:
        """Set when and how a job ended, or do so anew."""
        if job.state is RUNNING:
            del self.running[job.claim.id]
            if not job.claim.key:
                self._budget.unpin(self.accounts[job.claim.account])
        job.state, job.ended_at = state, now
        self._look_again(job, now + job.claim.keep)

    def forget(self, job: Entry) -> None:
        account = self.accounts[job.claim.account]
        if job.state is RUNNING:
            self.end(job, INTERRUPTED, job.started_at)
        if job.state is not EXPIRED:
            self._expire(account, job)
        if job.due is not None:
            del self._due[job.due][job.claim.id]
        if job.claim.key:
            self._free_key(account, job)
        else:
            del account.keyless[job.claim.id]
            self._budget.ranking.touch(account)
        self.owe_end(job, None)
        del account.jobs[job.claim.id]
        self._budget.used -= RECORD_BYTES
        if not account.jobs:
            del self.accounts[account.name]
            self._budget.used -= ACCOUNT_BYTES

    def settle(self, job: Entry, now: float, lease_now: float) -> bool:
        """Apply what time has done to a job, and say whether it is still remembered."""
        state = job.pass_time(now, lease_now)
        if state is not job.state:
            if job.state is RUNNING:
                self.end(job, INTERRUPTED, job.ended_at)
                account, freed = self.accounts[job.claim.account], job.bytes_in((Blob.REQUEST,))
                job.erase((Blob.REQUEST,))
                self._budget.charge_growth(account, job, -freed)
            if state is EXPIRED:
                self._expire(self.accounts[job.claim.account], job)
            elif state is FORGOTTEN:
                self.forget(job)
        return state is not FORGOTTEN

    def sweep(self, now: float, lease_now: float, most: int) -> bool:
        """Apply time to up to `most` ended jobs, and say whether more are due."""
        for _ in range(most):
            if not self._seconds or self._seconds[0] > now:
                return False
            if due := self._due[self._seconds[0]]:
                job = due.popitem()[1]
                job.due = None
                if self.settle(job, now, lease_now):
                    forgotten_at = job.ended_at + job.claim.keep + job.claim.remember
                    self._look_again(job, max(forgotten_at, now))
            else:
                del self._due[heapq.heappop(self._seconds)]
        return True

    def _count_running(self, account: Account, kind: str, now: float, lease_now: float) -> int:
        jobs = [it for it in account.unended.values() if it.claim.kind == kind]
        return sum(self.settle(job, now, lease_now) and job.state is RUNNING for job in jobs)

    def _look_again(self, job: Entry, at: float) -> None:
        if job.due is not None:
            del self._due[job.due][job.claim.id]
        second = job.due = int(at) + 1
        if second not in self._due:
            self._due[second] = {}
            heapq.heappush(self._seconds, second)
        self._due[second][job.claim.id] = job

    def _settle_kept(self, account: Account, now: float, lease_now: float) -> None:
        account.first_expiry = math.inf
        for job in [account.jobs[job_id] for job_id in account.lru]:
            if self.settle(job, now, lease_now) and job.state is not EXPIRED:
                account.first_expiry = min(account.first_expiry, job.ended_at + job.claim.keep)

    def _free_key(self, account: Account, job: Entry) -> None:
        del account.keys[job.claim.key]
        job.claim = replace(job.claim, key="")
        self._budget.unpin(account)

    def _drop_answer(self, account: Account, job: Entry) -> None:
        account.lru.discard(job.claim.id)
        self._budget.charge_answer(account, -job.weight)
        job.answer, job.progress, job.weight = None, b"", 0

    def _expire(self, account: Account, job: Entry) -> None:
        self._drop_answer(account, job)
        if job.grown:
            self._budget.charge_growth(account, job, -job.grown)
        job.state, job.pieces, job.claim = EXPIRED, None, replace(job.claim, origin="")
        account.unended.pop(job.claim.id, None)
        if not job.claim.key:
            account.keyless[job.claim.id] = job

    def _shed(self, newest: Entry | None) -> int:
        """Get back within the budget: answers go first, and then records that hold no key."""
        budget, evicted = self._budget, 0
        while budget.used > budget.size:
            heaviest = budget.ranking.heaviest_two()
            spared = newest and newest.claim.id
            if holders := [it for it in heaviest if next(iter(it.lru), spared) != spared]:
                account = holders[0]
                job = account.jobs[next(iter(account.lru))]
                self._tables[account.namespace]._expire(account, job)
                evicted += 1
            elif holders := [it for it in heaviest if it.keyless]:
                account = max(holders, key=lambda it: len(it.keyless))
                self._tables[account.namespace].forget(next(iter(account.keyless.values())))
            else:
                break
        return evicted
