"""The store of one process. It forgets on restart."""

from longrun.stores.memory.limits import Buckets, Slots
from longrun.stores.memory.store import MemoryStore

__all__ = ["Buckets", "MemoryStore", "Slots"]
