-- `owner` is a namespace, a line break and an account. Leases are on the host's monotonic clock.
CREATE TABLE jobs (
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
);
CREATE UNIQUE INDEX by_key ON jobs (owner, key) WHERE key != '';
CREATE INDEX running ON jobs (owner, kind, fingerprint) WHERE state = 'running';
CREATE INDEX listed ON jobs (owner) WHERE state != 'expired';
CREATE INDEX lru ON jobs (owner, used) WHERE used IS NOT NULL;
CREATE INDEX due ON jobs (due_at) WHERE due_at IS NOT NULL;
CREATE TABLE answers (position INTEGER PRIMARY KEY, answer BLOB NOT NULL);
CREATE TABLE chunks (
    position INTEGER NOT NULL,
    number INTEGER NOT NULL,
    chunk BLOB NOT NULL,
    UNIQUE (position, number)
);
CREATE TABLE totals (
    owner TEXT PRIMARY KEY,
    answers INTEGER NOT NULL,
    size INTEGER NOT NULL
) WITHOUT ROWID;
