"""Where jobs and buckets live, and the protocol for writing another such place."""

from longrun.core.account_lru import Allowance
from longrun.core.job_state import TRANSITIONS, State
from longrun.core.record import Answer, Record
from longrun.core.token_bucket import Decision, Rate
from longrun.runtime.base import Runtime
from longrun.stores.memory import MemoryStore
from longrun.stores.protocol import Refusal, Session, Store, Terms
from longrun.stores.urls import open_store

__all__ = [
    "TRANSITIONS",
    "Allowance",
    "Answer",
    "Decision",
    "MemoryStore",
    "Rate",
    "Record",
    "Refusal",
    "Runtime",
    "Session",
    "State",
    "Store",
    "Terms",
    "open_store",
]
