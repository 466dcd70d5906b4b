"""Sends a stored request through the app again, from as far out as longrun can reach."""

import logging
from collections.abc import Callable, Iterable
from contextvars import Context, copy_context

from longrun.core.job_state import INTERRUPTED
from longrun.core.outcome import Body, Outcome
from longrun.engine.engine import Engine
from longrun.engine.job_view import interruption
from longrun.engine.run import Run
from longrun.http.capture import Capture
from longrun.http.routes import Route
from longrun.http.stored_request import StoredRequest
from longrun.runtime.base import Runtime, Signal

logger = logging.getLogger("longrun")

RESUMED = "longrun.resumed"  # In a scope or an environ: the `Trip` that it is on.
_ASTRAY = interruption(
    "The job lost its process, and cannot go on by itself, since something that longrun cannot "
    "run again rewrites its path, or may. It may be partly done: send the request again with the "
    "same key, to resume it.",
    may_resume=True,
)
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.1, 15.0


class Trip:
    """One passage through the middleware outside longrun, as a task of its own."""

    def __init__(self, replay: "Replay", outer: Capture) -> None:
        self.replay = replay
        self.outer = outer  # Stands in for the server.
        self.inner: Capture | None = None
        self.context = Context()
        self.refusal: Outcome | None = None
        self.failure: BaseException | None = None
        self.is_astray = False  # It reached longrun with another path than at first.
        self.settled = Signal()
        outer.request.native[RESUMED], outer.on_answer = self, self._note_refusal

    def arrive(self, inner: Capture) -> None:
        self.inner, self.context = inner, inner.context() or copy_context()
        self.outer.is_whole = True  # So it takes no notice of what goes back out.
        self.settled.set()

    @property
    def status(self) -> int:
        return self.refusal.answer.status if self.refusal and self.refusal.answer else 500

    async def send(self, run: Run) -> None:
        try:
            await self.outer.do(run)
        except BaseException as error:
            self.failure = error
            if run.runtime.was_aborted(error) or isinstance(error, GeneratorExit):
                raise
            logger.exception("The middleware around job %s raised", run.claim.id)
        finally:
            self.settled.set()

    async def _note_refusal(self, runtime: Runtime, run: Run, outcome: Outcome) -> None:
        self.refusal = outcome
        self.settled.set()


class Replay:
    """The `Work` of a later attempt.

    If the request arrives, the handler runs apart from the middleware outside longrun, as it did
    at first. If not, what turned it away is the answer, unless that may pass.

    Args:
        ways: Makes a stand-in for the server for each form in which it may have given the request.
    """

    run: Run

    def __init__(
        self,
        host: object,
        engine: Engine,
        route: Route,
        stored: StoredRequest,
        body: Body,
        ways: Callable[["Replay"], Iterable[Capture]],
    ) -> None:
        self.host = host
        self.route = route
        self.stored = stored
        self.body = body
        self._engine = engine
        self._ways = ways
        self._inner: Capture | None = None

    async def do(self, run: Run) -> None:
        self.run, waits, pause = run, self._engine.clock.waits, _SHORTEST_PAUSE
        give_up_at = waits.now() + run.claim.resume_within
        while (trip := await self._best_trip(run)) and trip.inner is None:
            if (trip.status < 500 and trip.status != 429) or waits.now() >= give_up_at:
                outcome = trip.refusal or trip.outer.outcome_of(trip.failure or RuntimeError())
                return await self._engine.end(run.runtime, run, outcome)
            if not await self._sit_out(run, pause):
                return await self._engine.end(run.runtime, run, Outcome(run.stop_as or INTERRUPTED))
            pause = min(2 * pause, _LONGEST_PAUSE)
        if trip is None or trip.inner is None:
            return await self._engine.end(run.runtime, run, _ASTRAY)
        if run.outcome is None:
            for variable, value in trip.context.items():
                variable.set(value)
            self._inner = trip.inner
            trip.inner.settle_in()
            await trip.inner.do(run)
        return None

    def outcome_of(self, error: BaseException) -> Outcome:
        return self._inner.outcome_of(error) if self._inner else Outcome(INTERRUPTED)

    def context(self) -> Context | None:
        return None

    def settle_in(self) -> None:
        pass

    def interrupt(self, run: Run) -> bool:
        return self._inner is not None and self._inner.interrupt(run)

    async def _best_trip(self, run: Run) -> Trip | None:
        """The one that arrives, or else one that tells why not. `None` if they go astray."""
        refused = []
        for outer in self._ways(self):
            trip = Trip(self, outer)
            run.runtime.spawn(trip.send(run))
            await run.runtime.wait((trip.settled,))
            if trip.inner is not None:
                return trip
            if not trip.is_astray:
                refused.append(trip)
        return max(refused, key=lambda it: (it.status != 404, it.status), default=None)

    async def _sit_out(self, run: Run, seconds: float) -> bool:
        """False as soon as the job must stop, or go to another worker."""
        for _ in range(round(seconds / _SHORTEST_PAUSE)):
            await run.runtime.sleep(self._engine.clock.real, _SHORTEST_PAUSE)
            if run.stop_as is not None or not self._engine.is_open:
                return False
        return True
