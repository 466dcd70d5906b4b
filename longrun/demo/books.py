"""An account's leads, exports and ledger. Each function is one transaction of `Books.run`."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple, TypeVar

from longrun.demo.errors import ApiError
from longrun.demo.seed import LEADS, record_export, seed, timestamp

HISTORY_DAYS = 90
Row = dict[str, Any]
T = TypeVar("T")


class Books:
    def __init__(self, path: str | Path) -> None:
        self._path = path
        self.run(seed)

    def run(self, step: Callable[..., T], *args: object) -> T:
        with closing(sqlite3.connect(self._path, timeout=30)) as db, db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN IMMEDIATE")
            return step(db, *args)


class Exported(NamedTuple):
    id: int
    leads: list[Row]
    charged: int


def credits(db: Connection, account: str) -> int:
    query = """SELECT bought - (SELECT count(*) FROM ledger WHERE account = :account)
               FROM accounts WHERE account = :account"""
    return int(db.execute(query, {"account": account}).fetchone()[0])


def search(db: Connection, category: str, limit: int) -> list[Row]:
    query = """SELECT id, name, category, city FROM leads
               WHERE instr(lower(category), lower(?)) LIMIT ?"""
    return _rows(db, query, category.strip(), limit)


def categories(db: Connection, words: str = "") -> list[Row]:
    """Each category with its size: first those that `words` mention, then the largest."""
    query = """SELECT category, count(*) AS leads FROM leads GROUP BY category
               ORDER BY instr(lower(?), lower(category)) > 0 DESC, leads DESC"""
    return _rows(db, query, words)


def choose(
    db: Connection, account: str, limit: int, max_credits: int | None
) -> tuple[list[Row], list[Row]]:
    """As many new leads as allowed, if the account can pay, and the rest from those it has."""
    limit = min(limit, LEADS)
    paid = "SELECT lead AS id FROM ledger WHERE account = ?"
    most_new = limit if max_credits is None else min(limit, max_credits)
    new = _rows(db, f"SELECT id FROM leads WHERE id NOT IN ({paid}) LIMIT ?", account, most_new)
    if len(new) > (left := credits(db, account)):
        message = f"This export costs {len(new)} credits and the account has {left}."
        raise ApiError(402, "insufficient_credits", f"{message} Lower limit or set maxCredits.")
    return new, _rows(db, f"{paid} LIMIT ?", account, limit - len(new))


def charge(db: Connection, account: str, limit: int, max_credits: int | None) -> tuple[int, int]:
    """Record an export, and return its id and the credits that it cost."""
    new, old = choose(db, account, limit, max_credits)
    return record_export(db, account, [lead["id"] for lead in new + old]), len(new)


def past_export(db: Connection, account: str, export_id: int | None) -> Exported:
    """An export of the history, by default the latest."""
    found = next((it["id"] for it in history(db, account) if export_id in (None, it["id"])), None)
    if found is None:
        raise ApiError(404, "not_found", "GET /api/v1/export-history lists no such export.")
    query = "SELECT leads.* FROM exported JOIN leads ON id = lead WHERE export = ? ORDER BY id"
    return Exported(found, _rows(db, query, found), charged=0)


def mark_refreshed(db: Connection, export_id: int) -> None:
    db.execute("UPDATE exports SET refreshed = ? WHERE id = ?", (timestamp(), export_id))


def history(db: Connection, account: str) -> list[Row]:
    query = """
        SELECT id, created AS createdAt, refreshed AS refreshedAt,
            (SELECT count(*) FROM exported WHERE export = id) AS leads,
            (SELECT count(*) FROM ledger WHERE account = exports.account AND export = id)
                AS creditsCharged
        FROM exports WHERE account = ? AND created >= ? ORDER BY id DESC"""
    return _rows(db, query, account, timestamp(HISTORY_DAYS))


def schedules(db: Connection, account: str) -> list[Row]:
    query = """SELECT id, name, last_sent AS lastSent, times_sent AS timesSent
               FROM schedules WHERE account = ?"""
    return _rows(db, query, account)


def schedule(db: Connection, account: str, schedule_id: str) -> Row:
    for found in schedules(db, account):
        if str(found["id"]) == schedule_id:
            return found
    raise ApiError(404, "not_found", "GET /api/v1/email-schedules lists no such schedule.")


def mark_sent(db: Connection, account: str, schedule_id: str) -> Row:
    db.execute(
        """UPDATE schedules SET last_sent = ?, times_sent = times_sent + 1
           WHERE account = ? AND id = ?""",
        (timestamp(), account, int(schedule_id)),
    )
    return schedule(db, account, schedule_id)


def connections(db: Connection, account: str) -> list[Row]:
    return _rows(db, "SELECT crm FROM connections WHERE account = ?", account)


def connect(db: Connection, account: str, crm: str) -> None:
    db.execute("INSERT OR IGNORE INTO connections VALUES (?, ?)", (account, crm))


def _rows(db: Connection, query: str, *values: object) -> list[Row]:
    return [dict(row) for row in db.execute(query, values)]
