"""One namespace's jobs in memory. The caller holds the store's lock."""

import math

from longrun.core.account_lru import Allowance
from longrun.core.errors import ResultTooLarge
from longrun.core.idempotency import twin_of
from longrun.core.job_state import EXPIRED, FORGOTTEN, RUNNING, TRANSITIONS, UNFINISHED, State
from longrun.core.record import Record
from longrun.stores.memory.account import Account
from longrun.stores.memory.budget import ACCOUNT_BYTES, RECORD_BYTES, Budget, weigh
from longrun.stores.memory.expiry import ExpiryQueue
from longrun.stores.protocol import Refusal


class JobTable:
    def __init__(self, namespace: str, budget: Budget, tables: dict[str, "JobTable"]) -> None:
        self.accounts: dict[str, Account] = {}
        self._namespace = namespace
        self._budget = budget
        self._tables = tables  # All that share the budget.
        self._running: dict[str, Record] = {}
        self._kept = ExpiryQueue()
        self._remembered = ExpiryQueue()

    def find(self, name: str, job_id: str, now: float, lease_now: float) -> Record | None:
        account = self.accounts.get(name)
        job = account and account.jobs.get(job_id)
        return job if job and self.settle(job, now, lease_now) else None

    def find_earlier(self, request: Record, now: float, lease_now: float) -> Record | None:
        account = self.accounts.get(request.account)
        if account is None:
            return None
        job = account.jobs.get(request.id) or account.keys.get(request.key)
        if job is not None:
            return job if self.settle(job, now, lease_now) else None
        if not request.key and account.twins:
            for job in list(account.twins.get(twin_of(request), {}).values()):
                if self.settle(job, now, lease_now) and job.state is RUNNING:
                    return job
        return None

    def start(
        self, job: Record, max_running: int, may_start: bool, now: float, lease_now: float
    ) -> Refusal | None:
        account = self.accounts.get(job.account)
        if account and len(account.running.get(job.kind, ())) >= max_running:
            for other in [
                it for it in account.running[job.kind].values() if it.lease_until <= lease_now
            ]:
                self.settle(other, now, lease_now)
            if len(account.running.get(job.kind, ())) >= max_running:
                return Refusal.ACCOUNT_FULL
            account = self.accounts.get(job.account)
        budget = self._budget
        if not may_start or not budget.admits_job_of(account):
            return Refusal.NO_ROOM
        if account is None:
            account = self.accounts[job.account] = Account(self._namespace, job.account)
            budget.used += ACCOUNT_BYTES

        job.account = account.name  # One string for all its jobs.
        job.started_at = now
        job.position = account.last_position = account.last_position + 1
        account.jobs[job.id] = account.listed[job.id] = self._running[job.id] = job
        account.running.setdefault(job.kind, {})[job.id] = job
        if job.key:
            account.keys[job.key] = job
        if job.credential:
            account.twins.setdefault(twin_of(job), {})[job.id] = job
        budget.pin(account)
        budget.used += RECORD_BYTES
        if budget.used > budget.size:
            self._shed(None)
        return None

    def finish(
        self, job: Record, outcome: Record, frees_key: bool, allowance: Allowance, now: float
    ) -> int:
        if outcome.state not in TRANSITIONS[job.state]:
            return 0
        account, budget, weight = self.accounts[job.account], self._budget, weigh(outcome.answer)
        if outcome.answer is not None and weight > budget.size - budget.pinned:
            raise ResultTooLarge
        if job.state is not RUNNING:
            self._drop_answer(account, job)
        self._end(account, job, outcome.state, now)
        job.answer, job.progress = outcome.answer, outcome.progress
        if frees_key and job.key:
            self._free_key(account, job)
        budget.charge_answer(account, weight)
        account.lru.add(job.id, 0 if job.answer is None else len(job.answer.body))

        if self._kept.next_due <= now or self._remembered.next_due <= now:
            self.expire_due(now, 64)
            if self._kept.next_due <= now and account.lru.surplus(allowance):
                # Answers that have expired must not crowd out those that have not.
                for other in [it for it in account.listed.values() if it.state is not RUNNING]:
                    self.settle(other, now, math.inf)
        evicted = 0
        while surplus := account.lru.surplus(allowance):
            self._expire(account, account.jobs[surplus])
            evicted += 1
        return evicted + self._shed(job) if budget.used > budget.size else evicted

    def withdraw(self, job: Record, now: float) -> None:
        if job.state in UNFINISHED:
            account = self.accounts[job.account]
            if job.state is RUNNING:
                self._end(account, job, State.INTERRUPTED, now)
            self._forget(account, job)

    def keep_if_interrupted(self, job: Record, now: float) -> None:
        if job.state_at(now) is State.INTERRUPTED:
            self._kept.discard(job, job.keep)
            self._end(self.accounts[job.account], job, job.state, now)

    def settle(self, job: Record, now: float, lease_now: float) -> bool:
        """Apply what time has done to a job, and say whether it is still remembered."""
        if job.state is RUNNING:
            if lease_now < job.lease_until:
                return True
            self._end(
                self.accounts[job.account], job, State.INTERRUPTED, job.lapsed_at(now, lease_now)
            )
        state = job.state_at(now)
        if state is FORGOTTEN:
            self._forget(self.accounts[job.account], job)
            return False
        if state is not job.state:
            self._expire(self.accounts[job.account], job)
        return True

    def interrupt_lapsed(self, now: float, lease_now: float) -> None:
        for job in [job for job in self._running.values() if job.lease_until <= lease_now]:
            self.settle(job, now, lease_now)

    def expire_due(self, now: float, most: int) -> bool:
        """Expire and forget up to `most` jobs each, and say whether more are due."""
        for job in self._kept.pop_due(now, most):
            self._expire(self.accounts[job.account], job)
        for job in self._remembered.pop_due(now, most):
            self._forget(self.accounts[job.account], job)
        return min(self._kept.next_due, self._remembered.next_due) <= now

    def _end(self, account: Account, job: Record, state: State, now: float) -> None:
        if job.state is RUNNING:
            del self._running[job.id]
            _unindex(account.running, job.kind, job.id)
            if job.credential:
                _unindex(account.twins, twin_of(job), job.id)
            if not job.key:
                self._budget.unpin(account)
        else:
            self._remembered.discard(job, job.keep + job.remember)
        job.state, job.ended_at = state, now
        self._kept.add(job, job.keep)
        self._remembered.add(job, job.keep + job.remember)

    def _free_key(self, account: Account, job: Record) -> None:
        del account.keys[job.key]
        job.key = ""
        self._budget.unpin(account)

    def _drop_answer(self, account: Account, job: Record) -> None:
        self._kept.discard(job, job.keep)
        if account.lru.discard(job.id):
            self._budget.charge_answer(account, -weigh(job.answer))
        job.answer, job.progress = None, b""

    def _expire(self, account: Account, job: Record) -> None:
        self._drop_answer(account, job)
        job.state = EXPIRED
        del account.listed[job.id]
        if not job.key:
            account.keyless[job.id] = job
            self._budget.by_keyless.touch(account)

    def _forget(self, account: Account, job: Record) -> None:
        if job.state is not EXPIRED:
            self._expire(account, job)
        self._remembered.discard(job, job.keep + job.remember)
        if job.key:
            self._free_key(account, job)
        else:
            del account.keyless[job.id]
            self._budget.by_keyless.touch(account)
        del account.jobs[job.id]
        self._budget.used -= RECORD_BYTES
        if not account.jobs:
            del self.accounts[account.name]
            self._budget.used -= ACCOUNT_BYTES

    def _shed(self, newest: Record | None) -> int:
        """Get back within the budget: answers go first, and then records that hold no key."""
        budget, evicted = self._budget, 0
        while budget.used > budget.size:
            account = budget.by_answers.heaviest()
            if account and newest and account.lru.next_to_go() == newest.id:
                account = budget.by_answers.heaviest(but=account)
            if account is not None:
                job = account.jobs[account.lru.next_to_go()]
                self._tables[account.namespace]._expire(account, job)
                evicted += 1
            elif account := budget.by_keyless.heaviest():
                self._tables[account.namespace]._forget(
                    account, next(iter(account.keyless.values()))
                )
            else:
                break
        return evicted


def _unindex(index: dict[str, dict[str, Record]], name: str, job_id: str) -> None:
    group = index[name]
    del group[job_id]
    if not group:
        del index[name]
