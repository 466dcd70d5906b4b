"""Sends a stored request through the app again, from as far out as longrun can reach."""

import logging
from contextvars import Context, copy_context

from longrun.core.outcome import Body, Outcome
from longrun.engine.run import Run
from longrun.http.capture import Capture
from longrun.http.routes import Route
from longrun.runtime.base import Signal

logger = logging.getLogger("longrun")

RESUMED = "longrun.resumed"  # In a scope or an environ: the `Replay` that sent it.


class Replay:
    """The `Work` of a later attempt.

    The request passes the middleware outside longrun as a task of its own. If it arrives, the
    handler runs apart from it, as it did at first. If not, what turned it away is the answer.
    """

    outer: Capture  # Stands in for the server.
    run: Run

    def __init__(self, host: object, route: Route, body: Body) -> None:
        self.host = host
        self.route = route
        self.body = body
        self._inner: Capture | None = None
        self._context = Context()
        self._failure: BaseException | None = None
        self._settled = Signal()

    @property
    def has_arrived(self) -> bool:
        return self._inner is not None

    def arrive(self, inner: Capture) -> None:
        self._inner, self._context = inner, inner.context() or copy_context()
        self.outer.is_whole = True  # So it takes no notice of what goes back out.
        self._settled.set()

    async def do(self, run: Run) -> None:
        self.run = run
        run.runtime.spawn(self._send(run))
        await run.runtime.wait((self._settled,))
        if self._inner is None and self._failure is not None:
            raise self._failure
        if self._inner is not None and run.outcome is None:
            for variable, value in self._context.items():
                variable.set(value)
            self._inner.settle_in()
            await self._inner.do(run)

    def outcome_of(self, error: BaseException) -> Outcome:
        return (self._inner or self.outer).outcome_of(error)

    def context(self) -> Context | None:
        return None

    def settle_in(self) -> None:
        pass

    def interrupt(self, run: Run) -> bool:
        return self._inner is not None and self._inner.interrupt(run)

    async def _send(self, run: Run) -> None:
        try:
            await self.outer.do(run)
        except BaseException as error:
            self._failure = error
            if run.runtime.was_aborted(error) or isinstance(error, GeneratorExit):
                raise
            if self._inner is not None:
                logger.exception("The middleware around job %s raised", run.claim.id)
        finally:
            self._settled.set()
