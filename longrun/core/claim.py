"""A request for a job, and the rules that decide whether it starts one."""

import re
from enum import Enum

from msgspec import Struct

_SAME_REQUEST = 32  # How much of `Claim.sameness` stands for all but the headers.
_JOB_ID = re.compile("[0-9a-f]{32}")

# A copy of a claim may be on its way for as long as TCP keeps trying.
WITHDRAWN_FOR = 900.0


class Claim(Struct, frozen=True, gc=False):
    """What a store records as a job begins. Only freeing its key, and abandoning it, change it."""

    id: str
    account: str
    kind: str
    route: str
    owner: str  # `Caller.owner`: whose list it is on. Empty where the caller had no credential.
    key: str  # Empty without a key, and once an answer has freed it.
    fingerprint: str  # The digest that format 1 compares.
    sameness: str  # What a repeat of the key must share. Empty in a job of format 1.
    twin: str  # What a keyless request must share to join it. Empty if none may.
    cancellable: bool
    keep: float
    remember: float
    resume_within: float = 0.0  # How long it waits for another attempt once its lease has lapsed.
    has_on_end: bool = False
    origin: str = ""  # For operators. It goes with the answer, and only `search` need bring it.

    def repeats(self, earlier: "Claim") -> bool:
        """Whether this request may have the answer of the job that it found."""
        if not self.key:
            return True
        if earlier.sameness:
            return self.sameness == earlier.sameness
        return self.fingerprint == earlier.fingerprint

    def differs_only_in_headers_from(self, earlier: "Claim") -> bool:
        """Those of the tenant or the caller, that is."""
        return self.sameness[:_SAME_REQUEST] == earlier.sameness[:_SAME_REQUEST]

    def joins(self, running: "Claim") -> bool:
        """Whether this request, which has a `twin` and no key, takes a running job for its own."""
        return (self.twin, self.owner, self.kind) == (running.twin, running.owner, running.kind)


class Admission(Enum):
    """What became of a claim that found no earlier job."""

    STARTED = "started"
    ACCOUNT_FULL = "account_full"
    NO_ROOM = "no_room"


STARTED = Admission.STARTED


def admit(running: int, max_running: int, has_room: bool) -> Admission:
    """The account's cap comes first, since that refusal tells the caller more."""
    if running >= max_running:
        return Admission.ACCOUNT_FULL
    return STARTED if has_room else Admission.NO_ROOM


def is_within_fair_share(held: int, free: int) -> bool:
    """An account may take more only while it holds less than is free, so none can take all."""
    return held < free


def parse_job_id(text: str) -> str | None:
    job_id = text.strip().lower()
    return job_id if _JOB_ID.fullmatch(job_id) else None
