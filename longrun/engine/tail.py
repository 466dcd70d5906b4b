"""Follows an answer that grows: in the process that makes it, or through the store's news."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from longrun.core.errors import AnswerGone, StoreUnavailable, StreamCut
from longrun.core.job_state import EXPIRED, INTERRUPTED, RUNNING
from longrun.core.outcome import PIECE_BYTES
from longrun.core.stored_job import Snapshot
from longrun.engine.bodies import download
from longrun.engine.outages import OutageLog
from longrun.engine.pages import PageReader
from longrun.engine.publisher import Publisher
from longrun.engine.roster import Roster
from longrun.engine.run import Run
from longrun.engine.waiter import Waiter
from longrun.runtime.base import Runtime, Signal
from longrun.runtime.timers import Timers
from longrun.stores.protocol import Session

_RETRY_EVERY = 0.25


class Tail:
    """One reader, who holds a page at most, however far behind it is.

    Args:
        quiet: After so long on these timers with nothing new, it yields an empty piece.
        leave: Once that is set, it raises `StreamCut` unless the job has ended.
    """

    def __init__(
        self,
        session: Session,
        roster: Roster,
        waiter: Waiter,
        outages: OutageLog,
        runtime: Runtime,
        job: Snapshot,
        offset: int,
        quiet: tuple[Timers, float],
        leave: Signal,
    ) -> None:
        self._session = session
        self._roster = roster
        self._waiter = waiter
        self._outages = outages
        self._runtime = runtime
        self.job = job  # After the last piece, this says how it ended.
        self.has_caught_up = False  # With all that the job has made, as far as can be known.
        self.outage: StoreUnavailable | None = None  # It waits that out.
        self._offset = offset
        self._timers, self._quiet_for = quiet
        self._leave = leave

    async def pieces(self) -> AsyncGenerator[bytes, None]:
        job = self.job
        if job.state is RUNNING or job.answer is None:
            run = self._roster.find(job.claim.id)
            stream = run.stream if run and run.attempt >= job.attempt else None
            if run is not None and stream is not None:
                async with aclosing(self._from_here(run, stream)) as growing:
                    async for piece in growing:
                        yield piece
            if stream is None or self.job.state is RUNNING:  # Or another attempt has taken it.
                async with aclosing(self._from_store()) as growing:
                    async for piece in growing:
                        yield piece
        while self.job.answer is not None and self._offset < len(self.job.answer.body):
            piece = await download(self._session.jobs, self._runtime, self.job, self._offset)
            self._offset += len(piece)
            yield piece
        is_erased = self.job.answer is None and self.job.state is not INTERRUPTED
        if is_erased and self._offset and not self._offset % PIECE_BYTES:
            raise StreamCut(f"Job {job.claim.id} lost its answer, perhaps within an event.")

    async def _from_here(self, run: Run, stream: Publisher) -> AsyncGenerator[bytes, None]:
        runtime, timers, feed = self._runtime, self._timers, stream.feed
        let_go, leave, ended = self._waiter.own_let_go, self._leave, run.ended
        while True:
            has_ended, may_read = ended.is_set, stream.may_be_read.is_set
            change = feed.next_change() if may_read else stream.may_be_read
            if not has_ended:
                self._cut_if((let_go, leave))
            if may_read and self._offset < feed.size:
                piece = await feed.read(runtime, self._offset)
                self._offset += len(piece)
                self.has_caught_up = self._offset >= feed.size
                yield piece
            elif has_ended:
                self.job = run.snapshot()
                return
            else:
                self.has_caught_up = True
                quiet_at = timers.now() + self._quiet_for
                await runtime.wait((change, ended, let_go, leave), (timers, quiet_at))
                if not change.is_set and timers.now() >= quiet_at:
                    yield b""

    async def _from_store(self) -> AsyncGenerator[bytes, None]:
        runtime, timers, claim = self._runtime, self._timers, self.job.claim
        pages = PageReader(self._session.jobs, runtime, claim, self._offset)
        let_go, news = (self._waiter.others_let_go, self._leave), Signal()
        quiet_at = timers.now() + self._quiet_for

        def wake() -> None:
            news.set()

        self._session.news.watch(claim.id, wake)
        try:
            while True:
                news = Signal()
                try:
                    job = await self._waiter.read(runtime, claim.account, claim.id)
                    if job is None or job.state is EXPIRED:
                        raise AnswerGone(f"The answer of job {claim.id} is no longer kept.")
                    if job.started_at != self.job.started_at:  # Lost, and now in other slots.
                        pages = PageReader(self._session.jobs, runtime, claim, self._offset)
                    self.job, self.outage = job, None
                    pages.has_caught_up = job.answer is not None
                    look_again = self._waiter.after_the_lease_of(job)
                    while not pages.has_caught_up:
                        piece = await pages.read()
                        self.has_caught_up = pages.has_caught_up
                        if piece:
                            self._offset = pages.offset
                            yield piece
                            quiet_at = timers.now() + self._quiet_for
                            if job.state is RUNNING:
                                self._cut_if(let_go)
                    if job.state is not RUNNING:
                        return
                except StoreUnavailable as error:  # A browser that was refused would stay away.
                    self._outages.note(error)
                    self.outage = error
                    look_again = self._waiter.after(_RETRY_EVERY)
                if timers.now() >= quiet_at:
                    yield b""
                    quiet_at = timers.now() + self._quiet_for
                await runtime.wait((news, *let_go), (timers, quiet_at), look_again)
                self._cut_if(let_go)
        finally:
            self._session.news.unwatch(claim.id, wake)

    def _cut_if(self, signals: tuple[Signal, ...]) -> None:
        for signal in signals:
            if signal.is_set:
                raise StreamCut(f"A reader of job {self.job.claim.id} was let go, to reconnect.")
