"""The store for any number of hosts, in a schema of the app's own database."""

from longrun.stores.postgres.schema import ddl
from longrun.stores.postgres.store import PostgresStore

__all__ = ["PostgresStore", "ddl"]
