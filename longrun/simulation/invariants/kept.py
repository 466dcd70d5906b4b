"""An account keeps as many answers as it may, and no more.

A store says how many answers it evicted, but not which. So the count is followed step by step,
and the store is asked for its list whenever the count looks wrong, and now and then besides.
"""

from collections import defaultdict

from longrun.simulation.ledger import Agenda, Ledger, Work
from longrun.stores import Allowance, Session, Snapshot, State

NAME = "kept-answers"
_EVICTIONS_BETWEEN_AUDITS = 25
_WHOLE_LIST = 1 << 30


class _Account:
    __slots__ = ("answers", "has_evicted", "size", "unnamed")

    def __init__(self) -> None:
        self.answers: dict[Work, None] = {}  # Those not known to be gone.
        self.size = 0
        self.unnamed = 0  # How many of them the store has evicted.
        self.has_evicted = False


class KeptAnswers:
    allowance: Allowance
    session: Session

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._accounts: dict[str, _Account] = defaultdict(_Account)
        self._expiring = Agenda()
        self.size = 0
        self.evicted = 0

    def on_stored(self, job: Work, evicted: int) -> None:
        account, allowance = self._accounts[job.account], self.allowance
        self._ledger.checks[NAME] += 1
        account.answers[job] = None
        account.size += len(job.body)
        self.size += len(job.body)
        self._ledger.note_size(self.size)
        self._expiring.add(job, job.stored_at, job.keep)
        if not evicted and not allowance.is_exceeded_by(len(account.answers), account.size):
            return

        self._drop_expired()
        self.evicted += evicted
        account.unnamed += evicted
        account.has_evicted |= evicted > 0
        count = len(account.answers) - account.unnamed
        too_large = account.size > allowance.size
        looks_right = count == allowance.answers if evicted else count <= allowance.answers
        if looks_right and not too_large and account.unnamed < _EVICTIONS_BETWEEN_AUDITS:
            return
        believed = len(account.answers)
        ended = self._audit(job.account, account)
        had_room = ended < allowance.answers and not too_large and not self._ledger.is_crowded
        if evicted and had_room and len(account.answers) < believed:
            how = f"{job.account!r} lost an answer and now keeps {ended}, not {allowance.answers}"
            self._ledger.fail(NAME, how)

    def explains_loss_of(self, job: Work) -> bool:
        """Whether an eviction accounts for a 410 before the job's `keep` has ended."""
        account = self._accounts[job.account]
        if job in account.answers:
            self._audit(job.account, account)
        now = self._ledger.world.now
        lapsed_here = job.lapses_from <= now and account.has_evicted
        return job.evicted_by <= now or lapsed_here or self._ledger.is_crowded

    def catch_up(self) -> None:
        """Make `size` exact."""
        self._drop_expired()
        for name, account in self._accounts.items():
            if account.unnamed or (self._ledger.is_crowded and account.answers):
                self._audit(name, account)

    def listed(self, name: str) -> list[Snapshot]:
        world = self._ledger.world
        return world.finish(
            self.session.jobs.list_jobs(world.blocking, name, None, None, _WHOLE_LIST)
        )

    def _audit(self, name: str, account: _Account) -> int:
        """Compare with the store's own list, and return how many ended jobs are on it."""
        ledger, world = self._ledger, self._ledger.world
        ended = {job.claim.id for job in self.listed(name) if job.state is not State.RUNNING}
        for job in [job for job in account.answers if job.id not in ended]:
            self.drop(job)
            if ledger.may_be_older(job, job.keep):
                continue
            if account.unnamed > 0 or ledger.is_crowded:
                job.evicted_by = world.now
            account.unnamed -= 1
        if account.unnamed < 0 and not ledger.is_crowded:
            ledger.fail(NAME, f"{name!r} lost an answer that had not expired and was not evicted")
        account.unnamed = 0
        count, allowance = len(account.answers), self.allowance
        if count > allowance.answers or (account.size > allowance.size and count > 1):
            how = f"{name!r} keeps {count} answers, of {account.size} bytes in all"
            ledger.fail(NAME, f"{how}; it may keep {allowance.answers}, of {allowance.size}")
        return len(ended)

    def _drop_expired(self) -> None:
        for job in self._expiring.pop_due(self._ledger.world.wall()):
            self.drop(job)

    def drop(self, job: Work) -> None:
        account = self._accounts[job.account]
        if account.answers.pop(job, True) is None:
            account.size -= len(job.body)
            self.size -= len(job.body)
