CREATE TABLE buckets (
    name TEXT PRIMARY KEY,
    spent REAL NOT NULL,
    since REAL NOT NULL,
    full_at REAL NOT NULL
) WITHOUT ROWID;
CREATE TABLE slots (
    pool TEXT NOT NULL,
    holder TEXT NOT NULL,
    lease_from REAL NOT NULL,
    lease_until REAL NOT NULL,
    PRIMARY KEY (pool, holder)
) WITHOUT ROWID;
