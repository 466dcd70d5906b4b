"""Opening a file safely: its format, and what a deleted or replaced one leaves behind."""

import os
import sqlite3
import time
from contextlib import suppress
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import IO

from longrun.core.errors import StoreMisconfigured

_FORMATS = {"jobs": (int.from_bytes(b"LRjb"), 2), "limits": (int.from_bytes(b"LRlm"), 1)}
# `user_version` is the oldest format whose code may still use the file.
_IDENTITY = """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master),
    (SELECT count(*) FROM sqlite_master WHERE name GLOB 'format_*')
    FROM pragma_application_id, pragma_user_version"""
_SESSION = """PRAGMA journal_size_limit = 16777216; PRAGMA secure_delete = FAST;
    PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY; PRAGMA temp.auto_vacuum = FULL;
    PRAGMA temp.journal_mode = OFF;  -- A batch that fails midway ends its connection.
"""


def inode(name: str | Path) -> int | None:
    try:
        return os.stat(name).st_ino
    except OSError:
        return None


def make_ready(path: Path, old_log: int | None = None) -> bool:
    """Make the file, and say if it can be used. `old_log` is the inode of a predecessor's log.

    Closing any descriptor of a file drops the process's locks on it, so none may be open.
    """
    log, index = Path(f"{path}-wal"), Path(f"{path}-shm")
    with open(path, "ab", opener=partial(os.open, mode=0o600)) as file:
        if not _lock(file):  # Those who use it must first let go of a log that was deleted.
            return not old_log and log.exists() and index.exists()
        if not os.fstat(file.fileno()).st_size or (old_log and inode(log) == old_log):
            log.unlink(missing_ok=True)
            index.unlink(missing_ok=True)
        with suppress(FileNotFoundError), open(index, "r+b") as shared:
            return _lock(shared)  # Whoever still uses it has another file, and will remove it.
    return True


def remove_log_if_replaced(path: Path, old_file: int | None, old_log: int | None) -> None:
    for _ in range(50):  # Others may be looking at the new file just now.
        is_stray = inode(path) not in (None, old_file) and inode(f"{path}-wal") == old_log
        if not (old_log and is_stray) or make_ready(path, old_log):
            return
        time.sleep(0.001)


def _lock(file: IO[bytes]) -> bool:
    try:
        if hasattr(os, "lockf"):  # Not on Windows, where an open file cannot be deleted.
            file.seek(0)
            os.lockf(file.fileno(), os.F_TLOCK, 0)
    except (BlockingIOError, PermissionError):
        return False
    return True


def read_format(db: sqlite3.Cursor, path: Path, role: str) -> int:
    [(application_id, oldest, tables, marks)] = db.execute(_IDENTITY).fetchall()
    if (application_id, oldest, tables) == (0, 0, 0):
        return 0
    if application_id != _FORMATS[role][0]:
        raise StoreMisconfigured(
            f"{path} is another program's database: give longrun a file of its own"
        )
    if oldest > _FORMATS[role][1]:
        raise StoreMisconfigured(f"{path} has format version {oldest}, from a newer longrun")
    return int(marks) + 1


def set_up(db: sqlite3.Cursor, path: Path, role: str) -> None:
    (application_id, latest), scripts = _FORMATS[role], files(__package__) / "sql"
    found = read_format(db, path, role)
    if db.execute("PRAGMA journal_mode = WAL").fetchall() != [("wal",)]:
        raise StoreMisconfigured(f"{path} cannot use WAL: put it on a local disk")
    for version in range(found + 1, latest + 1):
        try:
            db.executescript(
                f"""BEGIN IMMEDIATE; {(scripts / f"{role}_format_{version}.sql").read_text()}
                PRAGMA application_id = {application_id}; PRAGMA user_version = 1; COMMIT"""
            )
        except sqlite3.OperationalError:
            db.connection.rollback()
            if read_format(db, path, role) < version:  # Or else another process came first.
                raise
    db.executescript(_SESSION + (scripts / f"{role}_steps.sql").read_text())
