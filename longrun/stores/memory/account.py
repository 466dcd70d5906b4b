"""One account's jobs in memory, with the indexes that the steps need."""

import math
from collections import OrderedDict

from longrun.core.account_lru import AccountLru
from longrun.core.outcome import Blob
from longrun.core.stored_job import StoredJob


class Entry(StoredJob, eq=False, gc=False):
    """A job, with what only the memory store keeps of it."""

    weight: int = 0  # What its answer counts for in the budget.
    grown: int = 0  # And what its stream, its request and its steps do, while it holds them.
    due: int | None = None  # The second in which the sweep next looks at it.
    pieces: dict[int, bytes] | None = None  # Of all its blobs.

    def bytes_in(self, blobs: tuple[Blob, ...]) -> int:
        return sum(len(it) for at, it in (self.pieces or {}).items() if at >> 32 in blobs)

    def erase(self, blobs: tuple[Blob, ...]) -> None:
        if self.pieces is not None:
            self.pieces = {at: it for at, it in self.pieces.items() if at >> 32 not in blobs}


class Account:
    def __init__(self, namespace: str, name: str) -> None:
        self.namespace = namespace
        self.name = name
        self.jobs: dict[str, Entry] = {}
        self.keys: dict[str, Entry] = {}
        self.unended: dict[str, Entry] = {}  # Running, or interrupted by a lapse.
        self.lru = AccountLru()
        self.first_expiry = math.inf  # No answer in the LRU expires before this.
        self.keyless: OrderedDict[str, Entry] = OrderedDict()  # Expired, so these may go early.
        self.answer_bytes = 0
        self.pinned_bytes = 0
        self.grown_bytes = 0
        self.last_position = 0
