"""One account's jobs in memory, with the indexes that the steps need."""

from collections import OrderedDict

from longrun.core.account_lru import AccountLru
from longrun.core.record import Record


class Account:
    __slots__ = (
        "answer_bytes",
        "jobs",
        "keyless",
        "keys",
        "last_position",
        "listed",
        "lru",
        "name",
        "namespace",
        "pinned_bytes",
        "running",
        "twins",
    )

    def __init__(self, namespace: str, name: str) -> None:
        self.namespace = namespace
        self.name = name
        self.jobs: dict[str, Record] = {}
        self.keys: dict[str, Record] = {}
        self.running: dict[str, dict[str, Record]] = {}  # By kind, then id.
        self.twins: dict[str, dict[str, Record]] = {}  # Running jobs by `twin_of`, then id.
        self.listed: dict[str, Record] = {}  # Running and kept jobs, oldest first.
        # Expired jobs that hold no key, and so may go early.
        self.keyless: OrderedDict[str, Record] = OrderedDict()
        self.lru = AccountLru()
        self.answer_bytes = 0
        self.pinned_bytes = 0
        self.last_position = 0
