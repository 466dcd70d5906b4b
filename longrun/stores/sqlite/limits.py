"""The steps for buckets and pools, in SQL. Each runs inside a transaction."""

from collections.abc import Sequence
from sqlite3 import Cursor

from longrun.core.token_bucket import FULL, Decision, Rate
from longrun.runtime.clock import Clock


def take(name: str, rate: Rate, cost: int, clock: Clock, db: Cursor) -> Decision:
    rows = db.execute("SELECT spent, since FROM buckets WHERE name = ?", (name,)).fetchall()
    decision, bucket = rate.take(complex(*rows[0]) if rows else FULL, cost, clock.now())
    db.execute(
        "INSERT OR REPLACE INTO buckets VALUES (?, ?, ?, ?)",
        (name, bucket.real, bucket.imag, decision.reset_at),
    )
    return decision


def sweep_buckets(most: int, clock: Clock, after: str, db: Cursor) -> str | None:
    """Delete the full among the next buckets, and return the last name seen.

    An index on `full_at` would spare this look at each, but double the cost of every `take`.
    """
    query = "SELECT max(name) FROM (SELECT name FROM buckets WHERE name > ? ORDER BY name LIMIT ?)"
    last: str | None = db.execute(query, (after, most)).fetchall()[0][0]
    db.execute(
        "DELETE FROM buckets WHERE name > ? AND name <= ? AND full_at <= ?",
        (after, last, clock.now()),
    )
    return last


def hold_slot(pool: str, holder: str, slots: int, lease: float, clock: Clock, db: Cursor) -> bool:
    now = clock.real.now()
    count_others = "SELECT count(*) FROM slots WHERE pool = ? AND holder != ?"
    db.execute(
        "DELETE FROM slots WHERE pool = ? AND (lease_from > ? OR lease_until <= ?)",
        (pool, now, now),
    )
    if db.execute(count_others, (pool, holder)).fetchall()[0][0] >= slots:
        return False
    db.execute("INSERT OR REPLACE INTO slots VALUES (?, ?, ?, ?)", (pool, holder, now, now + lease))
    return True


def renew_slots(held: Sequence[tuple[str, str]], lease: float, clock: Clock, db: Cursor) -> None:
    now = clock.real.now()
    db.executemany(
        "UPDATE slots SET lease_from = ?, lease_until = ? WHERE pool = ? AND holder = ?",
        [(now, now + lease, pool, holder) for pool, holder in held],
    )


def release_slot(pool: str, holder: str, db: Cursor) -> None:
    db.execute("DELETE FROM slots WHERE pool = ? AND holder = ?", (pool, holder))
