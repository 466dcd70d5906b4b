"""A connection to one file, which applies the writes of a batch of steps in one statement.

SQLite takes and drops the write lock within that statement, so no thread holds it while it waits
for the GIL. A step is a coroutine that reads with `query`, and awaits nothing but a `Write`.
"""

import logging
import os
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar, cast
from weakref import WeakSet

from msgspec import Struct

from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.runtime.base import Coro, DeadlinePassed, Runtime
from longrun.runtime.clock import Clock
from longrun.runtime.forks import ForkSafeLock
from longrun.runtime.timers import real_monotonic
from longrun.stores.lanes import Lanes, NotSent, StoreTimedOut
from longrun.stores.sqlite import files

logger = logging.getLogger("longrun")
Row = tuple[Any, ...]
Step = Callable[[], Coro[Any]]
Method = TypeVar("Method", bound=Callable[..., Coro[Any]])

_APPLY = "UPDATE clock SET now = ?, lease_now = ?"
_ROWS_PER_INSERT = 50  # Before 3.32, a statement takes at most 999 values.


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


def step(method: Method) -> Method:
    """Has a method run as a step of its object's `db`."""

    async def send(self: Any, runtime: Runtime, *args: Any, **named: Any) -> Any:
        result = await self.db.lanes.send(runtime, partial(method, self, runtime, *args, **named))
        if isinstance(result, Exception):
            raise result
        return result

    return cast(Method, send)


class Database:
    def __init__(self, path: Path, role: str, clock: Clock, patience: float) -> None:
        self.path = path
        self.lanes: Lanes[Step] = Lanes(lambda: self, patience)
        self._role, self._clock, self._patience = role, clock, patience
        self._names = (str(path), f"{path}-wal", f"{path}-shm")
        self._lock = threading.Lock()
        self.cursor: sqlite3.Cursor | None = None
        self._inodes: list[int | None] = []
        self._waits_for_disk: bool | None = None
        with _opening.lock:
            _databases.add(self)

    def inspect(self) -> None:
        """Refuse a file that is not ours, without changing it."""
        with self._lock:
            try:
                self._open(files.read_format)
            except sqlite3.Error as error:
                if isinstance(failure := self._explain(error), StoreMisconfigured):
                    raise failure from None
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
        deadline = real_monotonic() + self._patience
        if not self._lock.acquire(timeout=self._patience):
            return [Locked(f"{self.path} is busy") for _ in steps]
        try:
            self._deadline = deadline
            self._is_current = self.cursor is not None and self._inodes == self._find_inodes()
            return self._run(dict(enumerate(step() for step in steps)))
        finally:
            self._lock.release()

    def query(self, sql: str, values: Any = ()) -> list[Row]:
        return self._patiently(lambda db: db.execute(sql, values).fetchall())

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
        queues, replies = defaultdict(list), defaultdict(list)
        for at, write in writes.items():
            queues[write.queue] += [(at, *row) for row in write.rows]
        for queue, rows in queues.items():
            # Many rows to a statement, since each statement may cost a long wait for the GIL.
            for start in range(0, len(rows), _ROWS_PER_INSERT):
                some = rows[start : start + _ROWS_PER_INSERT]
                marks = ",".join([f"(?{',?' * (len(some[0]) - 1)})"] * len(some))
                self.query(f"INSERT INTO {queue} VALUES {marks}", [*chain(*some)])
        waits_for_disk = any(write.waits_for_disk for write in writes.values())
        if waits_for_disk is not self._waits_for_disk:
            self.query(f"PRAGMA synchronous = {'FULL' if waits_for_disk else 'NORMAL'}")
            self._waits_for_disk = waits_for_disk
        now, lease_now = self._clock.now, self._clock.real.now
        self._patiently(lambda db: db.execute(_APPLY, (now(), lease_now())).fetchall())
        for row in self.query("SELECT * FROM replies"):
            replies[row[0]].append(row[1:])
        return replies

    def _patiently(self, attempt: Callable[[sqlite3.Cursor], list[Row]]) -> list[Row]:
        pause = 0.0001
        while True:
            try:
                return attempt((self._is_current and self.cursor) or self._open(files.set_up))
            except sqlite3.Error as error:
                if not isinstance(failure := self._explain(error), Locked):
                    self._disconnect()
                    raise failure from None
            if real_monotonic() >= self._deadline:
                raise failure
            time.sleep(pause)  # SQLite's own waiting starts at 1 ms, and backs off to 100.
            pause = min(pause * 2, 0.002)

    def _find_inodes(self) -> list[int | None]:
        return [files.inode(name) for name in self._names]

    def _open(self, prepare: Callable[[sqlite3.Cursor, Path, str], object]) -> sqlite3.Cursor:
        with _opening.lock:
            inodes = self._find_inodes()
            siblings = [it for it in _databases if it.path == self.path and it.cursor]
            if not any(it._inodes[0] == inodes[0] for it in siblings):
                files.create(self.path, {it._inodes[1] for it in siblings})
            if moved := [it for it in siblings if it._inodes != inodes]:
                logger.error("%s was deleted or replaced: keys in it may run again", self.path)
            for other in moved:  # A process's connections to a file share its log's index.
                other.close()
            self._disconnect()
            cursor = sqlite3.connect(self.path, 0, 0, None, check_same_thread=False).cursor()
            try:
                prepare(cursor, self.path, self._role)
            except BaseException:
                cursor.connection.close()
                raise
            self._inodes, self._waits_for_disk = self._find_inodes(), None
            self.cursor, self._is_current = cursor, True
            return cursor

    def _disconnect(self) -> None:
        if self.cursor is not None:
            self.cursor.connection.close()  # If the file has moved, SQLite deletes nothing.
            self.cursor = None

    def _explain(self, error: sqlite3.Error) -> StoreUnavailable:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_PROTOCOL:
                return Locked(f"another process holds {self.path} locked")
            case sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_CORRUPT:
                cure = "restore it from a backup, or name another file"
                return StoreMisconfigured(f"{self.path} is corrupt or is not a database: {cure}")
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                cure = "check its and its folder's permissions"
                return StoreMisconfigured(f"cannot write {self.path} ({error}): {cure}")
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return CannotWrite(f"cannot write {self.path}: {error}")
        return StoreUnavailable(f"{self.path}: {error}")


# SQLite keeps each file's locks in one table for the whole process. A child that inherited it
# would believe that it held locks that it does not, so no connection may cross a fork.
_databases: WeakSet[Database] = WeakSet()
_opening = ForkSafeLock()
_held_for_fork: list[Database] = []


def _before_fork() -> None:
    with _opening.lock:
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
