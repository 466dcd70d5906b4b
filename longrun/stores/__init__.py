"""Where jobs and buckets live, and the protocol for writing another such place."""

from longrun.core.account_lru import Allowance
from longrun.core.claim import Admission, Claim, admit
from longrun.core.job_state import TRANSITIONS, State
from longrun.core.outcome import Answer, Blob, InBlob, Outcome
from longrun.core.query import Query
from longrun.core.stored_job import Snapshot, StoredJob, Verdict
from longrun.core.token_bucket import Decision, Draw, Rate
from longrun.runtime.base import Runtime
from longrun.stores.memory import MemoryStore
from longrun.stores.protocol import (
    BucketSteps,
    JobSteps,
    News,
    Renewal,
    Session,
    SlotSteps,
    Store,
    Terms,
)
from longrun.stores.urls import open_store

__all__ = [
    "TRANSITIONS",
    "Admission",
    "Allowance",
    "Answer",
    "Blob",
    "BucketSteps",
    "Claim",
    "Decision",
    "Draw",
    "InBlob",
    "JobSteps",
    "MemoryStore",
    "News",
    "Outcome",
    "Query",
    "Rate",
    "Renewal",
    "Runtime",
    "Session",
    "SlotSteps",
    "Snapshot",
    "State",
    "Store",
    "StoredJob",
    "Terms",
    "Verdict",
    "admit",
    "open_store",
]
