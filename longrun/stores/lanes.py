"""Lets concurrent steps share one trip to a store: one commit, or one pipeline."""

import threading
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, Generic, Protocol, TypeVar

from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.runtime.base import Nap, Runtime
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.timers import real_monotonic

Step = TypeVar("Step")
Step_contra = TypeVar("Step_contra", contravariant=True)

_SMALLEST_SPLIT = 50
_LARGEST_BATCH = 500
_REST_FOR = 1.0


class StoreTimedOut(StoreUnavailable):
    """The store used up a step's patience, and will likely do the same to the next."""


class NotSent(StoreUnavailable):
    may_have_landed = False


def refused(message: str) -> StoreMisconfigured:
    """The server turned a step away, and will do so until one of its settings changes."""
    error = StoreMisconfigured(message)
    error.may_have_landed = False
    return error


def is_refusal(error: BaseException) -> bool:
    return isinstance(error, StoreMisconfigured) and not error.may_have_landed


class Transport(Protocol[Step_contra]):
    async def exchange(self, runtime: Runtime, steps: Sequence[Step_contra]) -> list[Any]:
        """One reply for each step, or `StoreUnavailable` for them all, within a bounded time."""

    def close(self) -> None: ...


class _Ticket(Generic[Step]):
    __slots__ = ("failure", "nap", "reply", "step")
    reply: Any

    def __init__(self, step: Step, nap: Nap) -> None:
        self.step = step
        self.nap = nap
        self.failure: StoreUnavailable | None = None


class _Lane(Generic[Step]):
    def __init__(self, transport: Transport[Step]) -> None:
        self.transport = transport
        self.lock = threading.Lock()
        self.is_busy = False
        self.queue: list[_Ticket[Step]] = []

    def give_up(self, error: StoreUnavailable) -> None:
        with self.lock:
            waiting, self.queue, self.is_busy = self.queue, [], False
        _fail(waiting, error)


class Lanes(Generic[Step]):
    """A lane for each runtime, so that a blocked event loop holds up nobody else.

    A step that finds its lane free makes the trip itself, with no hand-over. Those that arrive
    meanwhile go together on the next trip.
    """

    def __init__(self, open_transport: Callable[[], Transport[Step]], patience: float) -> None:
        self._open_transport = open_transport
        self._patience = patience
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._lanes: dict[Runtime, _Lane[Step]] = {}
        self._resting: tuple[float, StoreUnavailable] | None = None  # Until, and why.

    async def send(self, runtime: Runtime, step: Step) -> Any:
        lane = self._lanes.get(runtime) or self._open_lane(runtime)
        ticket = None
        with lane.lock:
            if lane.is_busy:
                ticket = _Ticket(step, runtime.nap())
                lane.queue.append(ticket)
            lane.is_busy = True
        if ticket is not None:
            await ticket.nap.sleep()
            if ticket.failure is not None:
                raise copy(ticket.failure)
            return ticket.reply
        try:
            return (await self._exchange(runtime, lane, (step,)))[0]
        finally:
            with lane.lock:
                lane.is_busy = others_wait = bool(lane.queue)
            if others_wait:
                self._start_serving(runtime, lane)

    def close(self) -> None:
        for lane in list(self._lanes.values()):
            with lane.lock:
                if not lane.is_busy:
                    lane.transport.close()

    def _open_lane(self, runtime: Runtime) -> _Lane[Step]:
        for other in list(self._lanes):
            if other.closed and (lane := self._lanes.pop(other, None)):
                lane.transport.close()
        return self._lanes.setdefault(runtime, _Lane(self._open_transport()))

    async def _exchange(
        self, runtime: Runtime, lane: _Lane[Step], steps: Sequence[Step]
    ) -> list[Any]:
        if (resting := self._resting) is not None:
            if real_monotonic() < resting[0]:
                raise copy(resting[1])
            self._resting = None
        try:
            return await lane.transport.exchange(runtime, steps)
        except StoreUnavailable as error:
            # Fail at once for a while: no request waits out several timeouts in a row, and a
            # server that turns longrun away gets no storm of connections.
            if is_refusal(error) or isinstance(error, StoreTimedOut):
                kind = refused if is_refusal(error) else NotSent
                self._resting = (real_monotonic() + _REST_FOR, kind(str(error)))
            raise

    def _start_serving(self, runtime: Runtime, lane: _Lane[Step]) -> None:
        flow = self._serve_queue(runtime, lane)
        try:
            runtime.spawn(flow, linger=10 * self._patience)
        except RuntimeError as error:
            flow.close()
            lane.give_up(NotSent(f"the step could not get a thread: {error}"))

    async def _serve_queue(self, runtime: Runtime, lane: _Lane[Step]) -> None:
        while True:
            with lane.lock:
                # Half of a long queue, so that its callers work while the store does the rest.
                size = min(max(_SMALLEST_SPLIT, len(lane.queue) // 2), _LARGEST_BATCH)
                batch, lane.queue = lane.queue[:size], lane.queue[size:]
                if not batch:
                    lane.is_busy = False
                    return
            try:
                replies = await self._exchange(runtime, lane, [ticket.step for ticket in batch])
            except StoreUnavailable as error:
                _fail(batch, error)
            except BaseException as error:
                failure = StoreUnavailable(f"the step was cut short by {type(error).__name__}")
                _fail(batch, failure)
                lane.give_up(failure)
                raise
            else:
                for ticket, reply in zip(batch, replies, strict=True):
                    ticket.reply = reply
                    ticket.nap.wake()
            if not lane.queue:  # Those just woken often have another step, and can share a trip.
                await runtime.let_others_run()


def _fail(tickets: list[_Ticket[Step]], error: StoreUnavailable) -> None:
    for ticket in tickets:
        ticket.failure = error
        ticket.nap.wake()
