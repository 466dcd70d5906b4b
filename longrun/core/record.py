"""What is known about one job, and how time alone changes it."""

import re
from typing import Protocol

from msgspec import Struct

from longrun.core.job_state import EXPIRED, FORGOTTEN, RUNNING, State

Header = tuple[bytes, bytes]
_JOB_ID = re.compile("[0-9a-f]{32}")


def parse_job_id(text: str) -> str | None:
    job_id = text.strip().lower()
    return job_id if _JOB_ID.fullmatch(job_id) else None


class Body(Protocol):
    """`bytes`, or a file that reads like them."""

    def __len__(self) -> int: ...
    def __getitem__(self, span: slice, /) -> bytes: ...


class Answer(Struct, gc=False):
    """What a job produced."""

    status: int
    headers: list[Header]
    body: Body
    reason: str = ""


class Record(Struct, gc=False):
    """One job. The engine sets the fields without defaults, and stores the rest."""

    id: str
    account: str
    kind: str
    route: str
    credential: str  # A digest; empty where the caller had none.
    key: str  # Empty without a key, and once an answer has freed it.
    fingerprint: str
    cancellable: bool
    keep: float
    remember: float

    state: State = RUNNING
    progress: bytes = b""
    answer: Answer | None = None
    stop_requested: bool = False
    position: int = 0  # Rises with each job of the account, and orders its list.
    started_at: float = 0.0
    ended_at: float = 0.0
    lease_until: float = 0.0  # On the store's own lease clock.

    # As of the moment when the store was read, by the store's clocks.
    elapsed: float = 0.0
    lease_left: float = 0.0

    @property
    def expires_at(self) -> float:
        return self.ended_at + self.keep

    @property
    def forgotten_at(self) -> float:
        return self.ended_at + self.keep + self.remember

    def state_at(self, now: float) -> State:
        """The state of an ended job, whether or not a sweep has come by yet."""
        expires_at = self.ended_at + self.keep
        if now < expires_at:
            return self.state
        return EXPIRED if now < expires_at + self.remember else FORGOTTEN

    def lapsed_at(self, now: float, lease_now: float) -> float:
        """When, by the wall clock, the lease ran out."""
        return max(self.started_at, now - max(0.0, lease_now - self.lease_until))

    def seen_at(self, now: float, lease_now: float) -> "Record":
        """A copy for a reader, which later changes to the job leave alone."""
        seen: Record = self.__copy__()  # type: ignore[attr-defined]
        if seen.state is RUNNING:
            seen.lease_left = seen.lease_until - lease_now
        else:
            now = seen.ended_at
        if now > seen.started_at:
            seen.elapsed = now - seen.started_at
        return seen
