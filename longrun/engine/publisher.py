"""Copies an answer that grows to the store, behind its job's back and in batches."""

import logging
import math
import threading
from collections.abc import Callable, Sequence
from contextvars import Context

from longrun.core.claim import Claim
from longrun.core.errors import ResultTooLarge, StoreUnavailable
from longrun.core.job_state import State
from longrun.core.outcome import Answer, Blob
from longrun.core.stored_job import Verdict
from longrun.engine.feed import Feed
from longrun.engine.outages import OutageLog
from longrun.engine.pages import PageWriter
from longrun.runtime.base import Runtime, Signal
from longrun.runtime.timers import Timers
from longrun.stores.protocol import JobSteps

logger = logging.getLogger("longrun")

# All of a process's jobs write on this beat, so that their writes share a trip.
_BEAT = 0.0125
_BEAT_IN_AN_OUTAGE = 0.25
_LONGEST_TURN = 0.0002


class _NotWritten(Exception):
    """The job is not this attempt's, or is unknown to the store. Its lease sees to both."""


class Publisher:
    """It has a task or a thread only while the store is behind."""

    def __init__(
        self,
        store: JobSteps,
        outages: OutageLog,
        timers: Timers,
        runtime: Runtime,
        claim: Claim,
        attempt: int,
        stop: Callable[[State], object],
        head: Answer,
    ) -> None:
        self.feed = Feed(head)
        # No reader may see a piece before the store knows that the job must not start again.
        self.may_be_read = Signal(not claim.resume_within)
        self._store = store
        self._outages = outages
        self._timers = timers
        self._runtime = runtime
        self._claim = claim
        self._attempt = attempt
        self._stop: Callable[[State], object] | None = stop  # Until the job has an outcome.
        self._pages = PageWriter(self.feed)
        self._lock = threading.Lock()
        self._is_at_work = False
        self._turn_ends = -math.inf

    @property
    def full_pages(self) -> int:
        return self._pages.full_pages

    async def add(self, piece: bytes) -> None:
        has_woken = self.feed.add(piece)
        if not self._is_at_work:
            self.catch_up()
        await self.feed.make_room(self._runtime)
        # Readers send it now, even if the handler goes on to block its event loop or never waits.
        if has_woken or self._timers.now() >= self._turn_ends:
            await self._runtime.let_others_run()
            self._turn_ends = self._timers.now() + _LONGEST_TURN

    def catch_up(self) -> None:
        with self._lock:
            if self._is_at_work or self._stop is None:
                return
            self._is_at_work = True
        flow = self._work()
        try:
            self._runtime.soon(lambda: self._runtime.spawn(flow, Context()))
        except RuntimeError:  # No thread can be had. The next piece tries again.
            flow.close()
            self._is_at_work = False

    def start_over(self) -> None:
        """The store no longer has what was written."""
        self._pages = PageWriter(self.feed)
        self.catch_up()

    def close(self) -> None:
        """The rest goes to the store with the job's outcome."""
        self._stop = None

    async def _work(self) -> None:
        beat = _BEAT
        while True:
            await self._runtime.sleep(self._timers, beat - self._timers.now() % beat)
            with self._lock:
                pages, stop = self._pages, self._stop
                self._is_at_work = False  # First, so that `add` misses no piece that comes now.
                if stop is None or (pages.has_head and pages.size == self.feed.size):
                    return
                self._is_at_work = True
            beat = _BEAT_IN_AN_OUTAGE
            try:
                await pages.write(self._runtime, self._append)
                self.may_be_read.set()
                beat = _BEAT
            except _NotWritten:
                pass
            except StoreUnavailable as error:
                self._outages.note(error)
            except Exception as error:
                is_too_large = isinstance(error, ResultTooLarge)
                if not is_too_large:
                    logger.exception("The answer of job %s cannot be stored", self._claim.id)
                self.close()
                stop(State.TOO_LARGE if is_too_large else State.CRASHED)

    async def _append(self, number: int, pieces: Sequence[bytes]) -> None:
        verdict = await self._store.append(
            self._runtime, self._claim, self._attempt, Blob.ANSWER, number, pieces
        )
        if verdict in (Verdict.LOST, Verdict.UNKNOWN):
            raise _NotWritten
