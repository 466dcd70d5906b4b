"""One connection, on which any runtime sends a batch of commands and reads their replies."""

import socket
import ssl
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

import hiredis

from longrun.core.errors import StoreUnavailable
from longrun.runtime.base import DeadlinePassed, Runtime
from longrun.runtime.timers import real_monotonic
from longrun.stores.lanes import StoreTimedOut
from longrun.stores.redis.endpoint import Address, Endpoint, NoGreeting, describe

Commands = Sequence[bytes]

_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_READ_BYTES = 65536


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
        unsent, count = memoryview(b"".join(commands)), len(commands)
        reader = self._reader
        replies: list[Any] = []
        deadline = 0.0  # Counts from the last sign of life, so a large answer is no timeout.
        while len(replies) < count:
            # The socket is tried before the time, which a blocked event loop may have used up.
            try:
                if unsent:
                    unsent, deadline = unsent[sock.send(unsent) :], 0.0
                else:
                    received, deadline = sock.recv(_READ_BYTES), 0.0
                    if not received:
                        raise ConnectionResetError("the server closed it")
                    reader.feed(received)
                    while len(replies) < count and (reply := reader.gets()) is not False:
                        replies.append(reply)
                    continue
            except _NOT_YET:
                pass
            now = real_monotonic()
            deadline = deadline or now + self._patience
            if now >= deadline:
                raise StoreTimedOut(f"{self._server} did not answer in {self._patience:g} s")
            await runtime.ready(sock, deadline - now, to_write=bool(unsent))
        for reply in replies:
            if reply.__class__ is hiredis.ReplyError and "READONLY" in str(reply):
                self.close()  # It has become a replica, and its name may lead to the new primary.
        return replies
