"""The demo's tables, and the made-up businesses that fill them."""

import random
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from longrun.demo.accounts import CREDENTIALS

LEADS = 20_000
CREDITS = 5_000
PAST_EXPORTS = {120: 30, 45: 25, 3: 20}  # Days ago, and leads.

_TABLES = (
    "leads (id INTEGER PRIMARY KEY, name, category, city, phone, email)",
    "accounts (account PRIMARY KEY, bought)",
    "exports (id INTEGER PRIMARY KEY, account, created, refreshed)",
    "exported (export, lead, PRIMARY KEY (export, lead)) WITHOUT ROWID",
    # One row is one credit, and the key makes a second charge for a lead impossible.
    "ledger (account, lead, export, PRIMARY KEY (account, lead)) WITHOUT ROWID",
    "schedules (account, id, name, last_sent, times_sent, PRIMARY KEY (account, id))",
    "connections (account, crm, PRIMARY KEY (account, crm))",
)
_FIRST = ("Amber", "Blue", "Copper", "Golden", "Granite", "Maple", "North", "Silver", "Summit")
_SECOND = ("Bridge", "Creek", "Field", "Gate", "Harbor", "Hill", "Oak", "Ridge", "Valley")
_CATEGORIES = ("Bakery", "Dentist", "Florist", "Garage", "Gym", "Plumber", "Roofer", "Salon")
_CITIES = ("Austin", "Boise", "Denver", "Madison", "Omaha", "Portland", "Raleigh", "Tucson")


def timestamp(days_ago: float = 0) -> str:
    moment = datetime.now(UTC) - timedelta(days=days_ago)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seed(db: sqlite3.Connection) -> None:
    """Fill a new database, and leave a used one as it is."""
    if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'ledger'").fetchone():
        return
    for table in _TABLES:
        db.execute(f"CREATE TABLE {table}")
    db.executemany("INSERT INTO leads VALUES (?, ?, ?, ?, ?, ?)", _businesses())
    for account in sorted(set(CREDENTIALS.values())):
        bought = CREDITS + sum(PAST_EXPORTS.values())
        db.execute("INSERT INTO accounts VALUES (?, ?)", (account, bought))
        db.execute("INSERT INTO schedules VALUES (?, 1, 'Weekly new leads', NULL, 0)", (account,))
        first = 1
        for days_ago, count in PAST_EXPORTS.items():
            record_export(db, account, list(range(first, first + count)), days_ago)
            first += count


def record_export(
    db: sqlite3.Connection, account: str, leads: list[int], days_ago: float = 0
) -> int:
    """Add an export to the history, and charge for those of its leads that are new."""
    export: int = db.execute(
        "INSERT INTO exports (account, created) VALUES (?, ?) RETURNING id",
        (account, timestamp(days_ago)),
    ).fetchone()[0]
    db.executemany("INSERT INTO exported VALUES (?, ?)", [(export, lead) for lead in leads])
    db.executemany(
        "INSERT OR IGNORE INTO ledger VALUES (?, ?, ?)", [(account, lead, export) for lead in leads]
    )
    return export


def _businesses() -> Iterator[tuple[object, ...]]:
    pick = random.Random(0).choice
    for number in range(1, LEADS + 1):
        first, second, category = pick(_FIRST), pick(_SECOND), pick(_CATEGORIES)
        email = f"hello@{first}{second}{number}.example".lower()
        phone = f"({200 + number // 100}) 555-01{number % 100:02}"
        yield number, f"{first} {second} {category}", category, pick(_CITIES), phone, email
