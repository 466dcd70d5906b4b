"""The store of one process. It forgets on restart."""

from longrun.stores.memory.buckets import Buckets
from longrun.stores.memory.store import MemorySession, MemoryStore

__all__ = ["Buckets", "MemorySession", "MemoryStore"]
