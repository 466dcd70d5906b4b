"""The memory store's budget: what it holds in all, and which account should give some up."""

from longrun.core.claim import is_within_fair_share
from longrun.core.outcome import Answer
from longrun.stores.memory.account import Account, Entry

# What CPython spends on each, with their entries in every index.
RECORD_BYTES = 800
ACCOUNT_BYTES = 1600
_ANSWER_BYTES = 500  # With the claim's origin.
_HEADER_BYTES = 130

_MOST_UNRANKED = 256
_Rank = tuple[int, int, int, Account]


def weigh(answer: Answer | None) -> int:
    if answer is None:
        return _ANSWER_BYTES
    weight = _ANSWER_BYTES + len(answer.body)
    for name, value in answer.headers:
        weight += _HEADER_BYTES + len(name) + len(value)
    return weight


class Ranking:
    """Accounts by their answers' bytes, and then by their records that hold no key.

    Changes are sorted in by the batch, since most are never asked about.
    """

    def __init__(self) -> None:
        from sortedcontainers import SortedList  # Here, so that other stores do not load it.

        self._ranked: SortedList[_Rank] = SortedList()
        self._entries: dict[Account, _Rank] = {}
        self._changed: dict[Account, None] = {}
        self._ranked_so_far = 0  # Breaks ties the same way in every run.

    def touch(self, account: Account) -> None:
        """Hear that an account is about to change."""
        if account not in self._changed:
            if len(self._changed) == _MOST_UNRANKED:
                self._rank()
            self._changed[account] = None

    def heaviest_two(self) -> list[Account]:
        self._rank()
        return [entry[-1] for entry in self._ranked[:-3:-1]]

    def _rank(self) -> None:
        for account in self._changed:
            if account in self._entries:
                self._ranked.remove(self._entries.pop(account))
            if account.answer_bytes or account.keyless:
                self._ranked_so_far += 1
                rank = (account.answer_bytes, len(account.keyless), self._ranked_so_far, account)
                self._entries[account] = rank
                self._ranked.add(rank)
        self._changed.clear()


class Budget:
    def __init__(self, size: int) -> None:
        self.size = size
        self.used = 0
        self.pinned = 0  # The part of `used` that never goes early: keys and running jobs.
        self.growing = 0  # Nor does the part that streams, requests and steps hold.
        self.ranking = Ranking()

    def admits_job_of(self, account: Account) -> bool:
        free = self.size - self.pinned - RECORD_BYTES
        return is_within_fair_share(account.pinned_bytes or ACCOUNT_BYTES, free + 1)

    def pin(self, account: Account) -> None:
        weight = RECORD_BYTES if account.pinned_bytes else RECORD_BYTES + ACCOUNT_BYTES
        account.pinned_bytes += weight
        self.pinned += weight

    def unpin(self, account: Account) -> None:
        is_last = account.pinned_bytes == RECORD_BYTES + ACCOUNT_BYTES
        weight = account.pinned_bytes if is_last else RECORD_BYTES
        account.pinned_bytes -= weight
        self.pinned -= weight

    def admits_growth_of(self, account: Account, weight: int) -> bool:
        free = self.size - self.pinned - self.growing - weight
        return weight <= 0 or is_within_fair_share(account.grown_bytes + weight, free)

    def charge_growth(self, account: Account, job: Entry, weight: int) -> None:
        account.grown_bytes += weight
        job.grown += weight
        self.growing += weight
        self.used += weight

    def charge_answer(self, account: Account, weight: int) -> None:
        account.answer_bytes += weight
        self.used += weight
        self.ranking.touch(account)
