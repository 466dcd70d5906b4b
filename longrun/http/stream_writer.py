"""Takes down a handler's stream as it comes."""

from longrun.core.errors import JobCancelled, ResultTooLarge
from longrun.core.job_state import INTERRUPTED
from longrun.core.outcome import Answer
from longrun.engine.engine import Engine
from longrun.engine.run import Run
from longrun.http.event_ids import Labeller


class StreamWriter:
    """Once it has turned a piece away, the stream cannot end as if it were whole."""

    def __init__(self, engine: Engine, run: Run, head: Answer, labeller: Labeller | None) -> None:
        self._largest = engine.largest_answer
        self._run = run
        self._labeller = labeller
        self._was_stopped = self.is_too_large = False
        self._publisher = engine.begin_stream(run, head, labeller.opening() if labeller else b"")

    def interrupt(self) -> None:
        self._run.stop(INTERRUPTED)
        self._was_stopped = True

    def heed_a_stop(self) -> None:
        """At each piece, and at a bare end: a handler may catch a stop, and end early."""
        self._was_stopped = self._was_stopped or self._run.heeds_a_stop()

    async def write(self, piece: bytes) -> None:
        self.heed_a_stop()
        await self._publisher.add(self._checked(piece))

    def finish(self, last: bytes) -> Answer:
        last = self._checked(last)
        return self._publisher.feed.answer(
            last + self._labeller.splitter.rest() if self._labeller else last
        )

    def _checked(self, piece: bytes) -> bytes:
        if self._was_stopped:
            raise JobCancelled
        held = 0
        if self._labeller is not None:
            piece, held = self._labeller.label(piece), self._labeller.splitter.held
        self.is_too_large |= self._publisher.feed.size + len(piece) + held > self._largest
        if self.is_too_large:
            raise ResultTooLarge(f"the answer is over {self._largest} bytes")
        return piece
