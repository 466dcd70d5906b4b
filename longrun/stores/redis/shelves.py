"""Where each job lies in the index, which `lua/index.lua` describes."""

from collections import defaultdict
from functools import lru_cache
from math import ceil

from longrun.core.caller import digest
from longrun.core.claim import Claim
from longrun.core.idempotency import key_as_sent
from longrun.core.job_state import EXPIRED
from longrun.stores.redis.records import Record

_SHELVES_PER_LIFE = 16

name_of_kind = lru_cache(maxsize=1024)(digest)


def number_of(hex_digits: str) -> str:
    """As many bits as a score holds exactly."""
    return str(int(hex_digits[:13], 16))


def microseconds(seconds: float) -> str:
    return str(round(min(seconds, 9e9) * 1e6))


def _end_of_shelf(start: float, life: float) -> int:
    width = ceil(life / _SHELVES_PER_LIFE)
    return (int(start + life) // width + 1) * width


class Shelving:
    """Changes to the index, sorted so that each shelf takes one command."""

    def __init__(self) -> None:
        self._running: list[str] = []  # Scores and entries in turn, as on each shelf.
        self._running_until = 0
        self._added: dict[tuple[str, int], list[str]] = defaultdict(list)
        self._removed: dict[str, list[str]] = defaultdict(list)

    def add_running(self, job: Claim, lease_ends: float) -> None:
        entry, lapses = job.id + job.account, lease_ends + job.resume_within
        expires = ceil(lapses + job.keep)
        self._running += (str(expires), entry)
        self._running_until = max(self._running_until, expires)
        self._remember(entry, job, lapses)

    def add_ended(self, account: str, job: Record) -> None:
        entry = job.id + account
        self._removed["running"].append(entry)
        if job.state is not EXPIRED:
            self._added[_shelf_of(job)] += (microseconds(job.started_at), entry)
        self._remember(entry, job, job.ended_at)

    def remove_evicted(self, account: str, job: Record) -> None:
        name, ends = _shelf_of(job)
        self.remove(f"{name}:{ends}", job.id + account)

    def remove(self, shelf: str, entry: str) -> None:
        self._removed[shelf].append(entry)

    def step(self) -> tuple[object, ...]:
        added = [(f"{name}:{ends}", ends, it) for (name, ends), it in self._added.items()]
        return "write", [("running", self._running_until, self._running), *added], self._removed

    def _remember(self, entry: str, job: Claim | Record, ended_at: float) -> None:
        forgotten = _end_of_shelf(ended_at, job.keep + job.remember)
        self._added["id", forgotten] += (number_of(job.id), entry)
        if job.key:
            self._added["key", forgotten] += (number_of(digest(key_as_sent(job.key))), entry)


def _shelf_of(job: Record) -> tuple[str, int]:
    return job.state + ":" + name_of_kind(job.kind), _end_of_shelf(job.ended_at, job.keep)
