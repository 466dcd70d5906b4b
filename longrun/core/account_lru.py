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


class AccountLru:
    """The ids of an account's kept answers, from the next to go to the last."""

    __slots__ = ("_sizes", "size")

    def __init__(self) -> None:
        self._sizes: OrderedDict[str, int] = OrderedDict()
        self.size = 0

    def __len__(self) -> int:
        return len(self._sizes)

    def add(self, job_id: str, size: int) -> None:
        self._sizes[job_id] = size
        self.size += size

    def use(self, job_id: str) -> None:
        if job_id in self._sizes:
            self._sizes.move_to_end(job_id)

    def discard(self, job_id: str) -> bool:
        """Remove an answer, and say whether it was there."""
        size = self._sizes.pop(job_id, None)
        self.size -= size or 0
        return size is not None

    def next_to_go(self) -> str:
        return next(iter(self._sizes))

    def surplus(self, allowance: Allowance) -> str | None:
        """The answer to evict, if the account keeps too much."""
        is_exceeded = allowance.is_exceeded_by(len(self._sizes), self.size)
        return next(iter(self._sizes)) if is_exceeded else None
