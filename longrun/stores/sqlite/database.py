"""The file of jobs, which applies the writes of a batch of steps in one statement.

A step is a coroutine that reads with `query`, and awaits nothing but a `Write`.
"""

from collections.abc import Callable, Generator, Sequence
from functools import cache, partial
from itertools import chain
from operator import length_hint
from typing import Any, Concatenate, ParamSpec, TypeVar

from msgspec import Struct

from longrun.core.errors import StoreUnavailable
from longrun.runtime.base import Coro, Runtime
from longrun.stores.sqlite.connection import ROWS_PER_INSERT, Connection, Row, WouldWait

Step = partial[Coro[Any]]
T = TypeVar("T")
P = ParamSpec("P")

_APPLY = "UPDATE clock SET now = ?, lease_now = ?"
_LARGEST_SHARED_VALUE = 9000
_BRIEF: set[object] = set()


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


def brief(method: T) -> T:
    """Lets an event loop try a step itself. It reads few rows, and its writes may be repeated."""
    _BRIEF.add(method)
    return method


@cache
def _insert(queue: str, columns: int, rows: int) -> str:
    return f"INSERT INTO {queue} VALUES " + ",".join([f"(?{',?' * (columns - 1)})"] * rows)


class Database(Connection[Step]):
    def _is_brief(self, step: Step) -> bool:
        return step.func in _BRIEF

    def _run(self, steps: Sequence[Step]) -> list[Any]:
        flows = {at: step() for at, step in enumerate(steps)}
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
                except WouldWait:
                    raise
                except Exception as error:
                    results[at] = error
            if not writes:
                return results
            flows = {at: flows[at] for at in writes}
            try:
                replies, failure = self._apply(writes), None
            except WouldWait:
                for write in writes.values():  # To leave a queue is to be applied, so they stay.
                    self.query(f"UPDATE {write.queue} SET step = NULL")
                raise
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
        now, lease_now = self._clock.now, self._clock.real.now
        self._commit(_APPLY, lambda: (now(), lease_now()), waits_for_disk)
        for row in self.query("SELECT * FROM replies"):
            replies.setdefault(row[0], []).append(row[1:])
        return replies

    def _enqueue(self, queue: str, rows: list[Row]) -> None:
        """Each statement may cost a long wait for the GIL, but it keeps a copy of its values."""
        if len(rows) > 1 and max(map(length_hint, chain(*rows))) < _LARGEST_SHARED_VALUE:
            for start in range(0, len(rows), ROWS_PER_INSERT):
                some = rows[start : start + ROWS_PER_INSERT]
                self.query(_insert(queue, len(some[0]), len(some)), [*chain(*some)])
        else:
            for row in rows:
                self.query(_insert(queue, len(row), 1), row)
