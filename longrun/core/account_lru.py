"""The per-account LRU: which of an account's answers go when it keeps too many."""

from collections import OrderedDict

from msgspec import Struct


class Allowance(Struct, frozen=True):
    """How much one account may keep."""

    answers: int = 500
    size: int = 1 << 30
    refresh_on_use: bool = True  # Otherwise the first to finish is the first to go.

    def is_exceeded_by(self, answers: int, size: int) -> bool:
        # The newest answer always stays, or nobody could ever fetch it.
        return answers > self.answers or (size > self.size and answers > 1)


class AccountLru(OrderedDict[str, int]):
    """The sizes of an account's kept answers by their jobs' ids, from the next to go."""

    size = 0

    def add(self, job_id: str, size: int) -> None:
        self[job_id] = size
        self.size += size

    def use(self, job_id: str) -> None:
        if job_id in self:
            self.move_to_end(job_id)

    def discard(self, job_id: str) -> None:
        self.size -= self.pop(job_id, 0)
