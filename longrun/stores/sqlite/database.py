"""One SQLite file: opening it safely, and running a batch of steps as one transaction."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any
from weakref import WeakSet

from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.runtime.base import DeadlinePassed, Runtime
from longrun.runtime.timers import real_monotonic
from longrun.stores.lanes import NotSent, StoreTimedOut
from longrun.stores.sqlite.schema import FORMAT_VERSION, Schema

Step = Callable[[sqlite3.Cursor], Any]

_IDENTITY = """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)
    FROM pragma_application_id, pragma_user_version"""


class CannotWrite(StoreUnavailable):
    """The disk is full or failing. Reading may still work."""


class Locked(StoreTimedOut):
    may_have_landed = False


class Database:
    def __init__(self, path: Path, schema: Schema, patience: float) -> None:
        self._path = path
        self._schema = schema
        self._patience = patience
        self._lock = threading.Lock()
        self._cursor: sqlite3.Cursor | None = None
        _databases.add(self)

    def inspect(self) -> None:
        """Refuse a file that is not ours, without changing it."""
        try:
            with closing(self._connect()) as connection:
                self._is_set_up(connection.cursor())
        except sqlite3.Error as error:
            if isinstance(failure := self._explain(error), StoreMisconfigured):
                raise failure from None

    async def exchange(self, runtime: Runtime, steps: Sequence[Step]) -> list[Any]:
        try:
            return await runtime.call(self.transact, steps, timeout=self._patience * 1.2)
        except DeadlinePassed:
            raise StoreTimedOut(f"the disk under {self._path} does not answer") from None
        except RuntimeError as error:
            raise NotSent(f"the step could not get a thread: {error}") from None

    def transact(self, steps: Sequence[Step], begin: str = "BEGIN IMMEDIATE") -> list[Any]:
        deadline, pause = real_monotonic() + self._patience, 0.0001
        if not self._lock.acquire(timeout=self._patience):
            raise Locked(f"{self._path} is busy")
        try:
            while True:
                try:
                    return self._attempt(steps, begin)
                except sqlite3.Error as error:
                    if _code(error) not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
                        self._disconnect()
                        raise self._explain(error) from None
                # SQLite's own waiting backs off to 100 ms, and is skipped for the switch to WAL.
                if real_monotonic() >= deadline:
                    raise Locked(f"another process holds {self._path} locked")
                time.sleep(pause)
                pause = min(pause * 2, 0.002)
        finally:
            self._lock.release()

    def close(self) -> None:
        if self._lock.acquire(blocking=False):  # In use means that it will be needed again.
            self._disconnect()
            self._lock.release()

    def _attempt(self, steps: Sequence[Step], begin: str) -> list[Any]:
        cursor = self._cursor or self._open()
        cursor.execute(begin)
        try:
            replies = [step(cursor) for step in steps]
            cursor.execute("COMMIT")
        except BaseException:
            cursor.connection.rollback()
            raise
        return replies

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?mode=rw"
        return sqlite3.connect(
            uri, timeout=0, isolation_level=None, check_same_thread=False, uri=True
        )

    def _open(self) -> sqlite3.Cursor:
        self._create_privately()
        cursor = self._connect().cursor()
        try:
            is_set_up = self._is_set_up(cursor)
            if cursor.execute("PRAGMA journal_mode = WAL").fetchone() != ("wal",):
                raise StoreMisconfigured(f"{self._path} cannot use WAL: put it on a local disk")
            cursor.execute(f"PRAGMA synchronous = {self._schema.synchronous}")
            cursor.execute("PRAGMA journal_size_limit = 16777216")
            cursor.execute("PRAGMA secure_delete = FAST")
            if not is_set_up:
                self._set_up(cursor)
        except BaseException:
            cursor.connection.close()
            raise
        self._cursor = cursor
        return cursor

    def _create_privately(self) -> None:
        # Closing any descriptor of a file drops the process's locks on it, so none may exist yet.
        with _creating:
            try:
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            except FileExistsError:
                pass
            except OSError as error:
                raise StoreMisconfigured(f"cannot create {self._path}: {error.strerror}") from None

    def _is_set_up(self, cursor: sqlite3.Cursor) -> bool:
        [(application_id, version, tables)] = cursor.execute(_IDENTITY).fetchall()
        if (application_id, version, tables) == (0, 0, 0):
            return False
        if application_id != self._schema.application_id:
            raise StoreMisconfigured(
                f"{self._path} is another program's database, not a longrun store: "
                "give longrun a file of its own"
            )
        if version != FORMAT_VERSION:
            raise StoreMisconfigured(
                f"{self._path} has format version {version}, from a newer longrun; "
                f"this one reads version {FORMAT_VERSION}: upgrade longrun"
            )
        return True

    def _set_up(self, cursor: sqlite3.Cursor) -> None:
        cursor.execute("BEGIN IMMEDIATE")
        if not self._is_set_up(cursor):  # Another process may have come first.
            for statement in self._schema.statements:
                cursor.execute(statement)
            cursor.execute(f"PRAGMA application_id = {self._schema.application_id}")
            cursor.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        cursor.execute("COMMIT")

    def _disconnect(self) -> None:
        if self._cursor is not None:
            self._cursor.connection.close()
            self._cursor = None

    def _explain(self, error: sqlite3.Error) -> StoreUnavailable:
        match _code(error):
            case sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_CORRUPT:
                return StoreMisconfigured(
                    f"{self._path} is corrupt or is not a database ({error}): "
                    "restore it from a backup, or name another file"
                )
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                return StoreMisconfigured(
                    f"cannot write {self._path} ({error}): check its and its folder's permissions"
                )
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return CannotWrite(f"cannot write {self._path}: {error}")
        return NotSent(f"{self._path}: {error}")


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


# SQLite keeps each file's locks in one table for the whole process. A child that inherited it
# would believe that it held locks that it does not, so no connection may cross a fork.
_databases: WeakSet[Database] = WeakSet()
_creating = threading.Lock()
_held_for_fork: list[Database] = []


def _before_fork() -> None:
    with _creating:
        databases = sorted(_databases, key=id)
    for database in databases:
        database._lock.acquire()
        database._disconnect()
        _held_for_fork.append(database)


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop()._lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
