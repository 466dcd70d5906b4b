"""The embedded store, for all the workers of one host."""

from longrun.stores.sqlite.store import SQLiteStore

__all__ = ["SQLiteStore"]
