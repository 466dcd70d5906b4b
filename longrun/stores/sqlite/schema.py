"""Format 1 of the two files. A change here needs a new version and a migration."""

from typing import NamedTuple

FORMAT_VERSION = 1


class Schema(NamedTuple):
    application_id: int
    synchronous: str
    statements: tuple[str, ...]


# `owner` is a namespace, a line break and an account. Leases are on the host's monotonic clock,
# which a reboot restarts: so a lease holds only between `lease_from` and `lease_until`.
JOBS = Schema(
    application_id=int.from_bytes(b"LRjb"),
    synchronous="FULL",
    statements=(
        """CREATE TABLE jobs (
            position INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            owner TEXT NOT NULL,
            kind TEXT NOT NULL,
            route TEXT NOT NULL,
            credential TEXT NOT NULL,
            key TEXT NOT NULL,
            fingerprint TEXT NOT NULL,
            cancellable INTEGER NOT NULL,
            keep REAL NOT NULL,
            remember REAL NOT NULL,
            state TEXT NOT NULL,
            progress BLOB NOT NULL DEFAULT x'',
            stop_requested INTEGER NOT NULL DEFAULT 0,
            started_at REAL NOT NULL,
            ended_at REAL NOT NULL DEFAULT 0,
            lease_from REAL NOT NULL,
            lease_until REAL NOT NULL,
            due_at REAL,  -- When it expires or, after that, is forgotten.
            used INTEGER,  -- Its place in the owner's LRU, while it has an answer.
            size INTEGER NOT NULL DEFAULT 0
        )""",
        "CREATE UNIQUE INDEX by_key ON jobs (owner, key) WHERE key != ''",
        "CREATE INDEX running ON jobs (owner, kind, fingerprint) WHERE state = 'running'",
        "CREATE INDEX listed ON jobs (owner) WHERE state != 'expired'",
        "CREATE INDEX lru ON jobs (owner, used) WHERE used IS NOT NULL",
        "CREATE INDEX due ON jobs (due_at) WHERE due_at IS NOT NULL",
        "CREATE TABLE answers (position INTEGER PRIMARY KEY, answer BLOB NOT NULL)",
        """CREATE TABLE chunks (
            position INTEGER NOT NULL,
            number INTEGER NOT NULL,
            chunk BLOB NOT NULL,
            UNIQUE (position, number)
        )""",
        """CREATE TABLE totals (
            owner TEXT PRIMARY KEY,
            answers INTEGER NOT NULL,
            size INTEGER NOT NULL
        ) WITHOUT ROWID""",
    ),
)

# A file apart, so that counting a request never waits behind a job's fsync.
LIMITS = Schema(
    application_id=int.from_bytes(b"LRlm"),
    synchronous="NORMAL",
    statements=(
        """CREATE TABLE buckets (
            name TEXT PRIMARY KEY,
            spent REAL NOT NULL,
            since REAL NOT NULL,
            full_at REAL NOT NULL
        ) WITHOUT ROWID""",
        """CREATE TABLE slots (
            pool TEXT NOT NULL,
            holder TEXT NOT NULL,
            lease_from REAL NOT NULL,
            lease_until REAL NOT NULL,
            PRIMARY KEY (pool, holder)
        ) WITHOUT ROWID""",
    ),
)
