"""A connection to one file, on which a lane's batches run.

Each write is one statement. SQLite takes and drops the write lock within it, so no thread holds
that lock while it waits for the GIL.
"""

import logging
import os
import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Generic
from weakref import WeakSet

from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.runtime.base import DeadlinePassed, Runtime
from longrun.runtime.clock import Clock
from longrun.runtime.timers import real_monotonic
from longrun.stores.lanes import Lanes, NotSent, Step, StoreTimedOut
from longrun.stores.sqlite import files

logger = logging.getLogger("longrun")
Row = tuple[Any, ...]

ROWS_PER_INSERT = 50  # Before 3.32, a statement takes at most 999 values.
# How long a file that was replaced may go unseen. That loses counts, but must never lose a key.
_TRUST_FILES_FOR = {"jobs": 0.0, "limits": 0.1}
_BUSY_MS = {"jobs": 3, "limits": 0}  # A few tries that need no GIL.
_CHECKPOINT_AFTER = 1000  # Pages, or commits on an event loop.


class CannotWrite(StoreUnavailable):
    """The disk is full or failing. Reading may still work."""


class Locked(StoreTimedOut):
    may_have_landed = False


class WouldWait(Exception):
    """A step on an event loop needs a lock or the disk, and must begin again on a thread."""


def _pragmas(synchronous: str, busy_ms: int, checkpoint_after: int) -> frozenset[str]:
    values = {"synchronous": synchronous, "busy_timeout": busy_ms}
    values["wal_autocheckpoint"] = checkpoint_after
    return frozenset(f"PRAGMA {name} = {value}" for name, value in values.items())


_ON_A_LOOP = _pragmas("NORMAL", 0, 0)


class Connection(ABC, Generic[Step]):
    def __init__(self, path: Path, role: str, clock: Clock, patience: float) -> None:
        self.path = path
        self.lanes: Lanes[Step] = Lanes(lambda: self, patience)
        self._role, self._clock, self._patience = role, clock, patience
        self._names = (str(path), f"{path}-wal", f"{path}-shm")
        self._lock = threading.Lock()
        self.cursor: sqlite3.Cursor | None = None
        self._inodes: list[int | None] = []
        self._trusted_until = 0.0
        self._on_a_thread = [
            _pragmas(it, _BUSY_MS[role], _CHECKPOINT_AFTER) for it in ("NORMAL", "FULL")
        ]
        self._pragmas: frozenset[str] = frozenset()
        self._commits_on_loop = 0
        self._has_failed = False
        with _opening:
            _connections.add(self)

    @abstractmethod
    def _run(self, steps: Sequence[Step]) -> list[Any]:
        """What each step returned or raised."""

    @abstractmethod
    def _is_brief(self, step: Step) -> bool:
        """Whether it usually takes less time than a hand-over to a thread and back."""

    def inspect(self) -> None:
        """Refuse a file that is not ours, without changing it."""
        with self._lock, suppress(Locked, CannotWrite):
            try:
                self._open(files.read_format)
            except (sqlite3.Error, OSError) as error:
                raise self._explain(error) from None
            self._disconnect()

    async def exchange(self, runtime: Runtime, steps: Sequence[Step]) -> list[Any]:
        if runtime.suspends and len(steps) == 1 and self._is_brief(steps[0]):
            try:
                return self.transact(steps, True)
            except WouldWait:
                pass
        try:
            results = await runtime.call(self.transact, steps, timeout=self._patience * 1.2)
        except DeadlinePassed:
            raise StoreTimedOut(f"the disk under {self.path} does not answer") from None
        except RuntimeError as error:
            raise NotSent(f"the step could not get a thread: {error}") from None
        if type(results[0]) is Locked and all(type(it) is Locked for it in results):
            raise results[0]
        return results

    def transact(self, steps: Sequence[Step], is_on_loop: bool = False) -> list[Any]:
        """What each step returned or raised."""
        began = real_monotonic()
        if not self._lock.acquire(True, 0 if is_on_loop else self._patience):
            raise WouldWait if is_on_loop else Locked(f"{self.path} is busy")
        try:
            self._is_on_loop = is_on_loop
            self._tried_at = now = real_monotonic()
            self._waited = now - began
            if self._has_failed:
                self._leave_the_loop()
                self._disconnect()
            if self.cursor and now >= self._trusted_until:
                if self._inodes != self._find_inodes():
                    self._leave_the_loop()
                    logger.error("%s was deleted or replaced: its keys may run again", self.path)
                    self._disconnect()
                self._trusted_until = now + _TRUST_FILES_FOR[self._role]
            return self._run(steps)
        finally:
            self._lock.release()

    def query(self, sql: str, values: Any = ()) -> list[Row]:
        """`values` may be a function, so that a clock is read anew for each try."""
        while True:
            try:
                cursor = self.cursor or self._connect()
                return cursor.execute(sql, values() if callable(values) else values).fetchall()
            except (sqlite3.Error, OSError) as error:
                self._wait_out(self._explain(error))

    def close(self) -> None:
        if self._lock.acquire(blocking=False):  # In use means that it will be needed again.
            self._disconnect()
            self._lock.release()

    def _commit(self, sql: str, values: Any, waits_for_disk: bool = False) -> None:
        if waits_for_disk:
            self._leave_the_loop()
        if self._commits_on_loop >= _CHECKPOINT_AFTER:
            self._leave_the_loop()
            # A passive one would never catch up with other processes' event loops.
            if not self.query("PRAGMA wal_checkpoint(FULL)")[0][0]:
                self._commits_on_loop = 0
        wanted = _ON_A_LOOP if self._is_on_loop else self._on_a_thread[waits_for_disk]
        if wanted is not self._pragmas:
            for pragma in wanted - self._pragmas:
                self.query(pragma)
            self._pragmas = wanted
        self.query(sql, values)
        self._commits_on_loop += self._is_on_loop

    def _leave_the_loop(self) -> None:
        if self._is_on_loop:
            raise WouldWait

    def _wait_out(self, failure: StoreUnavailable) -> None:
        self._has_failed |= not isinstance(failure, Locked)
        self._leave_the_loop()  # Closing may checkpoint, and so wait for the disk.
        if self._has_failed:
            self._disconnect()
            raise failure from None
        # SQLite's own waiting starts at 1 ms, and backs off to 100.
        time.sleep(min(max(self._waited, 0.0001), 0.002))
        # A longer turn was spent waiting for the GIL, which says nothing about the store.
        before, self._tried_at = self._tried_at, real_monotonic()
        self._waited += min(self._tried_at - before, 0.1)
        if self._waited >= self._patience:
            raise failure from None

    def _find_inodes(self) -> list[int | None]:
        return [files.inode(name) for name in self._names]

    def _connect(self) -> sqlite3.Cursor:
        self._leave_the_loop()
        return self._open(files.set_up)

    def _open(self, prepare: Callable[[sqlite3.Cursor, Path, str], object]) -> sqlite3.Cursor:
        with _opening:
            siblings = [it for it in _connections if it.path == self.path and it.cursor]
            moved = [it for it in siblings if it._inodes != self._find_inodes()]
            for other in moved:  # A process's connections to a file share its log's index.
                other.close()
            is_open = any(it.cursor for it in siblings)
            if any(it.cursor for it in moved) or not (is_open or files.make_ready(self.path)):
                raise BlockingIOError
            inode = files.inode(self._names[0])
            wait = _BUSY_MS[self._role] / 1000
            db = sqlite3.connect(
                self.path, timeout=wait, isolation_level=None, check_same_thread=False
            )
            try:
                prepare(cursor := db.cursor(), self.path, self._role)
            except BaseException:
                db.close()
                raise
            self.cursor = cursor
            self._inodes = [inode, *self._find_inodes()[1:]]
            return cursor

    def _disconnect(self) -> None:
        with _opening, suppress(OSError):
            self._has_failed = False
            if self.cursor is not None:
                connection, self.cursor = self.cursor.connection, None
                self._pragmas, self._commits_on_loop = frozenset(), 0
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
_connections: WeakSet[Connection[Any]] = WeakSet()
_opening = threading.RLock()
_held_for_fork = ExitStack()


def _before_fork() -> None:
    with _opening:
        connections = sorted(_connections, key=id)
    for connection in connections:
        _held_for_fork.enter_context(connection._lock)
        connection._disconnect()
    _held_for_fork.enter_context(_opening)


def _after_fork() -> None:
    _held_for_fork.pop_all().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
