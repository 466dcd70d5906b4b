"""A connection to one file, which applies the writes of a batch of steps in one statement.

SQLite takes and drops the write lock within that statement, so no thread holds it while it waits
for the GIL. A step is a coroutine that reads with `query`, and awaits nothing but a `Write`.
"""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cache, partial
from itertools import chain
from operator import length_hint
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakSet

from msgspec import Struct

from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.runtime.base import Coro, DeadlinePassed, Runtime
from longrun.runtime.clock import Clock
from longrun.runtime.timers import real_monotonic
from longrun.stores.lanes import Lanes, NotSent, StoreTimedOut
from longrun.stores.sqlite import files

logger = logging.getLogger("longrun")
Row = tuple[Any, ...]
Step = Callable[[], Coro[Any]]
T = TypeVar("T")
P = ParamSpec("P")

_APPLY = "UPDATE clock SET now = ?, lease_now = ?"
_ROWS_PER_INSERT = 50  # Before 3.32, a statement takes at most 999 values.
_LARGEST_SHARED_VALUE = 9000
# How long a file that was replaced may go unseen. That loses counts, but must never lose a key.
_TRUST_FILES_FOR = {"jobs": 0.0, "limits": 0.1}


class CannotWrite(StoreUnavailable):
    """The disk is full or failing. Reading may still work."""


class Locked(StoreTimedOut):
    may_have_landed = False


class Write(Struct):
    """Rows for one of the queues in `sql/`. Awaiting it gives the rows of its reply."""

    queue: str
    rows: Sequence[Row]
    waits_for_disk: bool = False

    def __await__(self) -> Generator["Write", list[Row] | None, list[Row]]:
        return (yield self) or []


def step(
    method: Callable[Concatenate[Any, P], Coro[T]],
) -> Callable[Concatenate[Any, Runtime, P], Coro[T]]:
    """Has a method take a runtime, and run as a step of its object's `db`."""

    async def send(self: Any, runtime: Runtime, /, *args: P.args, **named: P.kwargs) -> T:
        result: T = await self.db.lanes.send(runtime, partial(method, self, *args, **named))
        if isinstance(result, Exception):
            raise result
        return result

    return send


@cache
def _insert(queue: str, columns: int, rows: int) -> str:
    return f"INSERT INTO {queue} VALUES " + ",".join([f"(?{',?' * (columns - 1)})"] * rows)


class Database:
    def __init__(self, path: Path, role: str, clock: Clock, patience: float) -> None:
        self.path = path
        self.lanes: Lanes[Step] = Lanes(lambda: self, patience)
        self._role, self._clock, self._patience = role, clock, patience
        self._names = (str(path), f"{path}-wal", f"{path}-shm")
        self._lock = threading.Lock()
        self.cursor: sqlite3.Cursor | None = None
        self._inodes: list[int | None] = []
        self._trusted_until = 0.0
        self._waits_for_disk: bool | None = None
        with _opening:
            _databases.add(self)

    def inspect(self) -> None:
        """Refuse a file that is not ours, without changing it."""
        with self._lock, suppress(Locked, CannotWrite):
            self._patience_left = 0.0
            self._patiently(lambda: self._open(files.read_format))
            self._disconnect()

    async def exchange(self, runtime: Runtime, steps: Sequence[Step]) -> list[Any]:
        try:
            results = await runtime.call(self.transact, steps, timeout=self._patience * 1.2)
        except DeadlinePassed:
            raise StoreTimedOut(f"the disk under {self.path} does not answer") from None
        except RuntimeError as error:
            raise NotSent(f"the step could not get a thread: {error}") from None
        if all(isinstance(result, Locked) for result in results):
            raise results[0]
        return results

    def transact(self, steps: Sequence[Step]) -> list[Any]:
        """What each step returned or raised."""
        began = real_monotonic()
        if not self._lock.acquire(timeout=self._patience):
            return [Locked(f"{self.path} is busy") for _ in steps]
        try:
            now = real_monotonic()
            self._patience_left = began + self._patience - now
            if self.cursor and now >= self._trusted_until:
                self._trusted_until = now + _TRUST_FILES_FOR[self._role]
                if self._inodes != self._find_inodes():
                    logger.error("%s was deleted or replaced: its keys may run again", self.path)
                    self._disconnect()
            return self._run(dict(enumerate(step() for step in steps)))
        finally:
            self._lock.release()

    def query(self, sql: str, values: Any = ()) -> list[Row]:
        return self._patiently(lambda: self._connect().execute(sql, values).fetchall())

    def close(self) -> None:
        if self._lock.acquire(blocking=False):  # In use means that it will be needed again.
            self._disconnect()
            self._lock.release()

    def _run(self, flows: dict[int, Coro[Any]]) -> list[Any]:
        results: list[Any] = [None] * len(flows)
        replies: dict[int, list[Row]] = {}
        failure: Exception | None = None
        while True:
            writes: dict[int, Write] = {}
            for at, flow in flows.items():
                try:
                    writes[at] = flow.throw(failure) if failure else flow.send(replies.get(at))
                except StopIteration as stop:
                    results[at] = stop.value
                except Exception as error:
                    results[at] = error
            if not writes:
                return results
            flows = {at: flows[at] for at in writes}
            try:
                replies, failure = self._apply(writes), None
            except BaseException as error:
                self._disconnect()  # The queues go with the connection.
                if not isinstance(error, StoreUnavailable):
                    raise
                failure = error

    def _apply(self, writes: dict[int, Write]) -> dict[int, list[Row]]:
        queues: dict[str, list[Row]] = {}
        replies: dict[int, list[Row]] = {}
        waits_for_disk = False
        for at, write in writes.items():
            queue = queues.setdefault(write.queue, [])
            for row in write.rows:
                queue.append((at, *row))
            waits_for_disk |= write.waits_for_disk
        for name, rows in queues.items():
            self._enqueue(name, rows)
        if waits_for_disk is not self._waits_for_disk:
            self.query(f"PRAGMA synchronous = {'FULL' if waits_for_disk else 'NORMAL'}")
            self._waits_for_disk = waits_for_disk
        now, lease_now = self._clock.now, self._clock.real.now
        self._patiently(lambda: self._connect().execute(_APPLY, (now(), lease_now())))
        for row in self.query("SELECT * FROM replies"):
            replies.setdefault(row[0], []).append(row[1:])
        return replies

    def _enqueue(self, queue: str, rows: list[Row]) -> None:
        """Each statement may cost a long wait for the GIL, but it keeps a copy of its values."""
        if len(rows) > 1 and max(map(length_hint, chain(*rows))) < _LARGEST_SHARED_VALUE:
            for start in range(0, len(rows), _ROWS_PER_INSERT):
                some = rows[start : start + _ROWS_PER_INSERT]
                self.query(_insert(queue, len(some[0]), len(some)), [*chain(*some)])
        else:
            for row in rows:
                self.query(_insert(queue, len(row), 1), row)

    def _patiently(self, attempt: Callable[[], T]) -> T:
        pause = 0.0001
        while True:
            began = real_monotonic()
            try:
                return attempt()
            except (sqlite3.Error, OSError) as error:
                if not isinstance(failure := self._explain(error), Locked):
                    self._disconnect()
                    raise failure from None
            time.sleep(pause)  # SQLite's own waiting starts at 1 ms, and backs off to 100.
            pause = min(pause * 2, 0.002)
            # A longer turn was spent waiting for the GIL, which says nothing about the store.
            self._patience_left -= min(real_monotonic() - began, 0.1)
            if self._patience_left <= 0:
                raise failure

    def _find_inodes(self) -> list[int | None]:
        return [files.inode(name) for name in self._names]

    def _connect(self) -> sqlite3.Cursor:
        return self.cursor or self._open(files.set_up)

    def _open(self, prepare: Callable[[sqlite3.Cursor, Path, str], object]) -> sqlite3.Cursor:
        with _opening:
            siblings = [it for it in _databases if it.path == self.path and it.cursor]
            moved = [it for it in siblings if it._inodes != self._find_inodes()]
            for other in moved:  # A process's connections to a file share its log's index.
                other.close()
            is_open = any(it.cursor for it in siblings)
            if any(it.cursor for it in moved) or not (is_open or files.make_ready(self.path)):
                raise BlockingIOError
            inode = files.inode(self._names[0])
            wait = 0.003 if self._role == "jobs" else 0  # A few tries that need no GIL.
            db = sqlite3.connect(
                self.path, timeout=wait, isolation_level=None, check_same_thread=False
            )
            try:
                prepare(cursor := db.cursor(), self.path, self._role)
            except BaseException:
                db.close()
                raise
            self.cursor, self._waits_for_disk = cursor, None
            self._inodes = [inode, *self._find_inodes()[1:]]
            return cursor

    def _disconnect(self) -> None:
        with _opening, suppress(OSError):
            if self.cursor is not None:
                connection, self.cursor = self.cursor.connection, None
                with closing(connection):  # If the file has moved, closing deletes nothing.
                    files.remove_log_if_replaced(self.path, *self._inodes[:2])

    def _explain(self, error: sqlite3.Error | OSError) -> StoreUnavailable:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF or error:
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_PROTOCOL | BlockingIOError():
                return Locked(f"another process holds {self.path} locked")
            case sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_CORRUPT:
                cure = "restore it from a backup, or name another file"
                return StoreMisconfigured(f"{self.path} is corrupt or is not a database: {cure}")
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | PermissionError():
                cure = "check its and its folder's permissions"
                return StoreMisconfigured(f"cannot write {self.path} ({error}): {cure}")
            case FileNotFoundError():
                return StoreMisconfigured(f"cannot create {self.path}: its folder is gone")
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return CannotWrite(f"cannot write {self.path}: {error}")
        return StoreUnavailable(f"{self.path}: {error}")


# SQLite keeps each file's locks in one table for the whole process. A child that inherited it
# would believe that it held locks that it does not, so no connection may cross a fork.
_databases: WeakSet[Database] = WeakSet()
_opening = threading.RLock()
_held_for_fork = ExitStack()


def _before_fork() -> None:
    with _opening:
        databases = sorted(_databases, key=id)
    for database in databases:
        _held_for_fork.enter_context(database._lock)
        database._disconnect()
    _held_for_fork.enter_context(_opening)


def _after_fork() -> None:
    _held_for_fork.pop_all().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
