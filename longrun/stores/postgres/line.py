"""A connection that all of a process's threads and event loops share, and none can hold up."""

import threading
from collections import deque
from collections.abc import Callable, Sequence, Sized
from copy import copy

import psycopg
from psycopg.pq.abc import PGresult

from longrun.core.errors import StoreUnavailable
from longrun.runtime.base import DeadlinePassed, Runtime, Signal
from longrun.runtime.forks import reset_now_and_after_forks
from longrun.runtime.timers import REAL_TIMERS, real_monotonic
from longrun.stores.lanes import NotSent, StoreTimedOut
from longrun.stores.postgres.connection import Connection
from longrun.stores.postgres.errors import ServerError

_LOOK_EVERY = 0.02


class NoGreeting(StoreTimedOut):
    may_have_landed = False


class _Trip:
    __slots__ = ("arguments", "bell", "heard_at", "outcome", "patience", "sendings")

    def __init__(self, arguments: Sequence[bytes | None], patience: float) -> None:
        self.arguments = arguments
        self.patience = patience
        self.heard_at = real_monotonic()
        self.sendings = 0
        self.outcome: PGresult | StoreUnavailable | None = None
        self.bell: Signal | threading.Event | None = None

    def ring(self) -> None:
        if self.bell is not None:
            self.bell.set()


class Line:
    """Trips go one at a time, and whoever waits moves the first along, even if it is another's.

    So an event loop that blocks in the middle of its trip costs the others one short wait.
    """

    def __init__(self, open_connection: Callable[[], Connection], users: Sized) -> None:
        self._open_connection = open_connection
        self._users = users
        reset_now_and_after_forks(self)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._connection: Connection | None = None
        self._is_connecting = False
        self._trips: deque[_Trip] = deque()
        self._on_wire: _Trip | None = None  # The first, or one whose caller has left.

    async def travel(
        self, runtime: Runtime, arguments: Sequence[bytes | None], patience: float
    ) -> PGresult:
        """Patience counts from the last sign of life, so a large answer is no timeout."""
        trip = _Trip(arguments, patience)
        with self._lock:
            self._trips.append(trip)
        try:
            while trip.outcome is None and self._advance(trip):
                await self._wait(runtime, trip)
        finally:
            if trip.outcome is None:  # Its caller was cancelled.
                with self._lock:
                    if trip in self._trips:
                        self._trips.remove(trip)
            self.close_if_unused()
        outcome, trip.outcome = trip.outcome, None
        if isinstance(outcome, StoreUnavailable):
            raise outcome
        assert outcome is not None
        return outcome

    def close_if_unused(self) -> None:
        if not self._users:
            with self._lock:
                if not self._trips:
                    self._abandon()

    def _advance(self, trip: _Trip) -> bool:
        """Do all that needs no waiting, and say whether `trip` is still under way."""
        with self._lock:
            self._move()
            if trip.outcome is None:
                self._end_if_overdue(self._on_wire or trip)
                self._end_if_overdue(trip)
            if trip.outcome is not None:
                return False
            needs_connection = self._connection is None and not self._is_connecting
            self._is_connecting |= needs_connection
        if needs_connection:
            # On its own thread, so that it may outlast a step's patience and try every host.
            try:
                threading.Thread(target=self._connect, name="longrun-postgres", daemon=True).start()
            except RuntimeError as error:
                self._connected(NotSent(f"the step could not get a thread: {error}"))
        return True

    def _hear(self, _: Connection) -> bool:
        with self._lock:
            self._move()
        return True

    def _move(self) -> None:
        while self._trips and (connection := self._connection):
            trip = self._on_wire or self._trips[0]
            try:
                if self._on_wire is None:
                    self._on_wire = trip
                    trip.sendings += 1
                    connection.send(trip.arguments)
                    trip.ring()
                    return
                now = real_monotonic()
                if now - trip.heard_at > _LOOK_EVERY and connection.is_stirring():
                    for each in (trip, *self._trips):
                        each.heard_at = now
                if (result := connection.advance()) is None:
                    return
                self._end(trip, result)
            except (psycopg.Error, ServerError) as error:
                if isinstance(error, ServerError) and not error.needs_new_connection:
                    self._end(trip, connection.explain(error, was_sent=True))
                    continue
                # It may have sat idle through a restart or a failover. Resending is safe.
                if trip.sendings > 1:
                    self._end(trip, connection.explain(error, was_sent=True))
                self._hang_up()
            except BaseException:  # An interrupt leaves libpq in a state that nobody knows.
                self._hang_up()
                raise

    async def _wait(self, runtime: Runtime, trip: _Trip) -> None:
        with self._lock:
            if trip.outcome is not None:
                return
            connection = self._connection if trip is self._on_wire else None
            if connection is not None and runtime not in connection.waiting:
                connection.waiting.add(runtime)
                trip.bell = None
            else:
                connection = None
                # No timer for a thread: under gevent the timers stand still with a blocked hub.
                trip.bell = Signal() if runtime.suspends else threading.Event()
        if connection is not None:
            try:
                if connection.is_sending:
                    await runtime.ready(connection, _LOOK_EVERY, to_write=True)
                else:
                    await runtime.receive(connection, _LOOK_EVERY, self._hear)
            except DeadlinePassed:
                pass
            finally:
                self._let_go(connection, runtime)
        elif isinstance(trip.bell, Signal):
            await runtime.wait([trip.bell], (REAL_TIMERS, real_monotonic() + _LOOK_EVERY))
        elif trip.bell is not None:
            trip.bell.wait(_LOOK_EVERY)

    def _connect(self) -> None:
        outcome: Connection | StoreUnavailable = NotSent("connecting to PostgreSQL was cut short")
        try:
            outcome = self._open_connection()
        except StoreUnavailable as error:
            outcome = error
        finally:
            self._connected(outcome)
            self.close_if_unused()

    def _connected(self, outcome: Connection | StoreUnavailable) -> None:
        with self._lock:
            self._is_connecting = False
            if isinstance(outcome, Connection):
                self._connection = outcome
                self._move()
                return
            for trip in list(self._trips):
                self._end(trip, StoreUnavailable(*outcome.args) if trip.sendings else copy(outcome))

    def _end_if_overdue(self, trip: _Trip) -> None:
        if trip.outcome is None and real_monotonic() - trip.heard_at >= trip.patience:
            if trip is self._on_wire:
                self._abandon()
            kind = StoreTimedOut if trip.sendings else NoGreeting
            self._end(trip, kind(f"PostgreSQL did not answer in {trip.patience:g} s"))

    def _end(self, trip: _Trip, outcome: PGresult | StoreUnavailable) -> None:
        if trip in self._trips:
            self._trips.remove(trip)
        if trip is self._on_wire:
            self._on_wire = None
        trip.outcome = outcome
        trip.ring()

    def _abandon(self) -> None:
        """A backend that waits for a lock or a standby would not notice a mere hang-up."""
        if self._on_wire is not None and (connection := self._connection):
            thread = threading.Thread(
                target=self._cancel, args=[connection], name="longrun-postgres", daemon=True
            )
            connection.waiting.add(self)  # A pooler cancels only for a client that is there.
            try:
                thread.start()
            except RuntimeError:
                connection.waiting.discard(self)
        self._hang_up()

    def _cancel(self, connection: Connection) -> None:
        try:
            connection.cancel()
        finally:
            self._let_go(connection, self)

    def _let_go(self, connection: Connection, waiter: object) -> None:
        with self._lock:
            connection.waiting.discard(waiter)
            if connection is not self._connection and not connection.waiting:
                connection.close()

    def _hang_up(self) -> None:
        connection, self._connection, self._on_wire = self._connection, None, None
        # Otherwise the last to wait closes it, lest its descriptor be reused under an event loop.
        if connection is not None and not connection.waiting:
            connection.close()
