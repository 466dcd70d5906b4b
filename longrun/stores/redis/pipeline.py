"""One connection, on which any runtime sends a batch of commands and reads their replies."""

import socket
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

import hiredis

from longrun.core.errors import StoreUnavailable
from longrun.runtime.base import DeadlinePassed, Runtime, would_block
from longrun.runtime.timers import real_monotonic
from longrun.stores.lanes import StoreTimedOut
from longrun.stores.redis.endpoint import Address, Endpoint, NoGreeting, describe

Commands = Sequence[bytes]

# A server on the same host answers in less time than a sleeping core takes to wake (about 40 µs on
# a virtual machine). One that is further away misses this, and is then given it ever more rarely.
_STAY_AWAKE_FOR = 0.000_12


class Pipeline:
    """redis-py's own sync and async clients would each need a copy of every step, and neither
    runs on trio. So it connects and logs in, and from there hiredis speaks on its socket.
    """

    def __init__(
        self, endpoint: Endpoint, address: Address, patience: float, holds_keys: bool
    ) -> None:
        self._connect = partial(endpoint.connect, address, patience, holds_keys=holds_keys)
        self._server = describe(address)
        self._patience = patience
        self._connection: Any = None
        self._reader = hiredis.Reader()
        self._misses = self._trips_to_sleep = 0

    async def exchange(self, runtime: Runtime, steps: Sequence[Commands]) -> list[Any]:
        """For each step, the list of its commands' replies."""
        commands, was_sent = steps[0] if len(steps) == 1 else [*chain.from_iterable(steps)], False
        while True:
            try:
                if self._connection is None:
                    await self._open(runtime)
            except StoreUnavailable as error:
                if was_sent and not error.may_have_landed:
                    kind = StoreTimedOut if isinstance(error, StoreTimedOut) else StoreUnavailable
                    raise kind(*error.args) from None
                raise
            try:
                replies = await self._round_trip(runtime, self._connection._sock, commands)
                break
            except BaseException as error:
                self.close()  # Late replies would be taken for those of the next batch.
                if isinstance(error, DeadlinePassed):
                    raise StoreTimedOut(
                        f"{self._server} did not answer in {self._patience:g} s"
                    ) from None
                if not isinstance(error, OSError | hiredis.ProtocolError):
                    raise
                if was_sent:
                    raise StoreUnavailable(
                        f"the connection to {self._server} broke: {error}"
                    ) from None
            was_sent = True  # It may just have sat idle through a restart. Resending is safe.
        if len(steps) == 1:
            return [replies]
        in_order = iter(replies)
        return [list(islice(in_order, len(step))) for step in steps]

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.disconnect()

    async def _open(self, runtime: Runtime) -> None:
        try:
            connection = await runtime.call(self._connect, timeout=self._patience * 1.2)
        except DeadlinePassed:
            raise NoGreeting(f"{self._server} does not answer") from None
        connection._sock.setblocking(False)
        self._connection, self._reader = connection, hiredis.Reader()

    async def _round_trip(
        self, runtime: Runtime, sock: socket.socket, commands: Commands
    ) -> list[Any]:
        """Patience counts from the last sign of life, so a large answer is no timeout."""
        unsent: bytes | memoryview = b"".join(commands)
        while (sent := _send_now(sock, unsent)) < len(unsent):
            unsent, since = memoryview(unsent)[sent:], real_monotonic()
            await runtime.ready(sock, self._patience, to_write=True)
            if not sent and real_monotonic() - since >= self._patience:
                raise DeadlinePassed
        reader, missing = self._reader, len(commands)
        replies: list[Any] = []
        self._trips_to_sleep -= 1
        stays_awake = missing == 1 and self._trips_to_sleep <= 0
        awake_until = real_monotonic() + _STAY_AWAKE_FOR if stays_awake else 0.0
        while missing:
            received = await runtime.receive(sock, self._patience, awake_until)
            if not received:
                raise ConnectionResetError("the server closed it")
            reader.feed(received)
            while missing and (reply := reader.gets()) is not False:
                replies.append(reply)
                missing -= 1
                if reply.__class__ is hiredis.ReplyError and "READONLY" in str(reply):
                    # It has become a replica, and its name may now lead to the new primary.
                    raise ConnectionResetError("the server is a read-only replica")
        if stays_awake:
            self._misses = min(self._misses + 1, 8) if real_monotonic() > awake_until else 0
            self._trips_to_sleep = 1 << self._misses
        return replies


def _send_now(sock: socket.socket, data: bytes | memoryview) -> int:
    try:
        return sock.send(data)
    except OSError as error:
        if would_block(error):
            return 0
        raise
