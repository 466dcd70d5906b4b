"""Gets steps to the store: at once where that matters, and otherwise behind the job's back."""

import threading
from collections import deque

from longrun.core.errors import ResultTooLarge, StoreUnavailable
from longrun.core.outcome import PIECE_BYTES, Blob
from longrun.core.stored_job import Verdict
from longrun.engine.outages import OutageLog
from longrun.engine.resuming.history import Record, encode, pieces_of
from longrun.engine.run import Run
from longrun.engine.runner import Runner
from longrun.runtime.base import Runtime, Signal
from longrun.runtime.chore import Chore
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.threads import THREADS, run_blocking
from longrun.runtime.timers import Timers
from longrun.stores.protocol import JobSteps

RETRY_EVERY = 0.25
_WRITE_AFTER = 0.01
_MOST_THREADS = 8
_BYTES_PER_TRIP = 4 * PIECE_BYTES


class Writer:
    """One attempt's unwritten steps. Any thread may call it.

    A piece never changes once it has its number, and a trip starts at the first that is
    unconfirmed. So trips may overlap or be sent again, and never leave a gap.
    """

    def __init__(self, store: JobSteps, run: Run, first_piece: int) -> None:
        self.run = run
        self.found_no_room = False  # At the last try.
        self.is_dead = False  # In a test.
        self._store = store
        self._lock = threading.Lock()
        self._records: list[Record] = []
        self._pieces: list[bytes] = []
        self._first = first_piece  # The number of `_pieces[0]`.
        self._unconfirmed: dict[int, Record] = {}  # Those with a slot in `Blob.LATE`.
        self._trips: dict[Runtime, Signal] = {}  # A blocked event loop must hold up no thread.

    def add(self, record: Record, *, may_come_late: bool = False) -> None:
        with self._lock:
            self._records.append(record)
            if may_come_late:
                self._unconfirmed[record.slot] = record

    def add_sign_of_life(self) -> None:
        with self._lock:
            self._cut()

    async def flush(self, runtime: Runtime) -> Verdict:
        """Store all that was added before now, or as much as the store will take."""
        if self.is_dead:
            return Verdict.LOST
        while True:
            with self._lock:
                other = self._trips.get(runtime)
                if other is None:
                    own = self._trips[runtime] = Signal()
                    break
            await runtime.wait((other,))
        try:
            return await self._send(runtime)
        finally:
            del self._trips[runtime]
            own.set()

    def _cut(self) -> None:
        self._pieces += pieces_of(self.run.attempt, self._records)
        self._records = []

    async def _send(self, runtime: Runtime) -> Verdict:
        claim, attempt, verdict = self.run.claim, self.run.attempt, Verdict.GO_ON
        with self._lock:
            if self._records:
                self._cut()
            end, results = self._first + len(self._pieces), list(self._unconfirmed.values())
        while verdict is not Verdict.LOST:
            with self._lock:
                first, pieces = self._first, _one_trip(self._pieces)
            if first >= end:
                break
            verdict = await self._store.append(runtime, claim, attempt, Blob.STEPS, first, pieces)
            if verdict is Verdict.UNKNOWN:
                return verdict
            with self._lock:
                if verdict is not Verdict.LOST and (sent := first + len(pieces)) > self._first:
                    self._pieces, self._first = self._pieces[sent - self._first :], sent
        for result in results:
            if verdict is Verdict.LOST:
                late = [encode(result)]
                await self._store.append(runtime, claim, attempt, Blob.LATE, result.slot, late)
            self._unconfirmed.pop(result.slot, None)
        return verdict


def _one_trip(pieces: list[bytes]) -> list[bytes]:
    size = 0
    for count, piece in enumerate(pieces, 1):
        size += len(piece)
        if size >= _BYTES_PER_TRIP:
            return pieces[:count]
    return pieces[:]


class WriteBehind:
    """Flushes writers a moment after they were added to. A quick job has ended by then."""

    def __init__(self, timers: Timers, runner: Runner, outages: OutageLog) -> None:
        self._timers = timers
        self._runner = runner
        self._outages = outages
        self._soon = Chore(timers, _WRITE_AFTER, self._write_due)
        self._later = Chore(timers, RETRY_EVERY, self._retry)
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._due: dict[Writer, None] = {}
        self._failed: deque[Writer] = deque()
        self._threads = threading.Semaphore(_MOST_THREADS)  # Several, so that they share trips.

    def add(self, writer: Writer) -> None:
        self._due[writer] = None
        if not self._soon.scheduled:
            self._soon.schedule()

    def discard(self, writer: Writer) -> None:
        self._due.pop(writer, None)

    async def try_now(self, runtime: Runtime, writer: Writer) -> bool:
        """Flush and heed the verdict. Say whether all is stored; if not, it is tried again."""
        try:
            verdict, writer.found_no_room = await writer.flush(runtime), False
            await self._runner.obey(runtime, writer.run, verdict)
        except (StoreUnavailable, ResultTooLarge) as error:
            writer.found_no_room = isinstance(error, ResultTooLarge)
            self._outages.note(
                error
                if isinstance(error, StoreUnavailable)
                else StoreUnavailable("no room for a step")
            )
            verdict = Verdict.UNKNOWN
        if verdict is Verdict.UNKNOWN and writer.run.outcome is None and writer not in self._failed:
            self._failed.append(writer)
            self._later.schedule()
        return verdict in (Verdict.GO_ON, Verdict.STOP)

    def _retry(self) -> bool:
        while self._failed:
            self.add(self._failed.popleft())
        return False

    def _write_due(self) -> bool:
        for writer in list(self._due):
            if writer.run.outcome is not None:
                self.discard(writer)
            elif writer in self._due and self._threads.acquire(blocking=False):
                try:
                    self._timers.offload(self._write_some)
                except RuntimeError:
                    self._write_some()
        return bool(self._due)

    def _write_some(self) -> None:
        try:
            for writer in list(self._due):
                if self._due.pop(writer, True) is None and writer.run.outcome is None:
                    run_blocking(self.try_now(THREADS, writer))
        finally:
            self._threads.release()
