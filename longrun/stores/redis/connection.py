"""One connection, on which any runtime sends a batch of commands and reads their replies."""

import re
import socket
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import hiredis

from longrun.core.errors import StoreMisconfigured
from longrun.runtime.base import DeadlinePassed, Runtime
from longrun.runtime.timers import real_monotonic
from longrun.stores.lanes import StoreTimedOut, is_refusal
from longrun.stores.redis.endpoint import Address, Endpoint
from longrun.stores.redis.refusals import describe, explain, judge
from longrun.stores.redis.scripts import read_lua

Commands = Sequence[bytes]
pack_command: Callable[[Any], bytes] = hiredis.pack_command
FAILURES = (DeadlinePassed, OSError, UnicodeError, hiredis.HiredisError)
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)

# A replica's name may lead to the new primary by now. After the other two, the server hangs up.
_ENDS_CONNECTION = re.compile("READONLY|MASTERDOWN|max number of clients|^DENIED").search


class NoGreeting(StoreTimedOut):
    may_have_landed = False


class Connection:
    """redis-py has a client for threads and another for asyncio. This one serves every runtime.

    Given the `root` of the keys of jobs, it first makes sure that the server will keep them.
    """

    def __init__(self, endpoint: Endpoint, patience: float, root: str, address: Address) -> None:
        self._server = describe(address)
        self._endpoint = endpoint
        self._address = address
        self._patience = patience
        self._root = root
        self._is_open = False

    async def exchange(self, runtime: Runtime, steps: Sequence[Commands]) -> list[Any]:
        """For each step, the list of its commands' replies."""
        is_alone, was_sent = len(steps) == 1, False
        commands = steps[0] if is_alone else [*chain.from_iterable(steps)]
        for may_resend in (True, False):  # It may have sat idle through a restart.
            try:
                if not self._is_open:
                    await self.open(runtime)
                was_sent = True
                replies = await self._converse(runtime, commands, len(commands), self._patience)
                break
            except BaseException as error:
                self.close()  # Late replies would be taken for those of the next batch.
                if isinstance(error, DeadlinePassed | TimeoutError):
                    kind = StoreTimedOut if was_sent else NoGreeting
                    raise kind(f"{self._server} did not answer in {self._patience:g} s") from None
                if is_refusal(error) and was_sent:  # The first try may have landed.
                    raise StoreMisconfigured(*error.args) from None
                if not isinstance(error, FAILURES):
                    raise
                if not (was_sent and may_resend):
                    raise explain(self._server, error, was_sent=was_sent) from None
        if is_alone:
            return [replies]
        in_order = iter(replies)
        return [list(islice(in_order, len(step))) for step in steps]

    async def receive(self, runtime: Runtime, timeout: float) -> Any:
        return (await self._converse(runtime, (), 1, timeout))[0]

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            with self._sock, suppress(OSError):  # An event loop may have a descriptor of its own.
                self._sock.shutdown(socket.SHUT_RDWR)

    async def open(self, runtime: Runtime) -> None:
        dial, options = self._endpoint.dial, self._endpoint.options
        sock = await runtime.call(dial, self._address, self._patience, timeout=self._patience * 1.2)
        sock.setblocking(False)
        self._sock, self._reader, self._is_open = sock, hiredis.Reader(), True
        user, password = options.get("username"), options.get("password", "")
        greeting = [
            (user or password) and ("AUTH", *([user] if user else []), password),
            self._endpoint.db and ("SELECT", self._endpoint.db),
            "client_name" in options and ("CLIENT", "SETNAME", options["client_name"]),
            ("EVAL", read_lua("greeting"), 0, self._root) if self._root else ("PING",),
        ]
        *_, last = await self.demand(runtime, [command for command in greeting if command])
        if self._root:
            judge(self._server, self._endpoint, self._root, last.decode(errors="replace"))

    async def demand(self, runtime: Runtime, commands: Sequence[object]) -> list[Any]:
        packed = [*map(pack_command, commands)]
        replies = await self._converse(runtime, packed, len(packed), self._patience)
        for reply in replies:
            if isinstance(reply, hiredis.ReplyError):
                raise reply
        return replies

    async def _converse(
        self, runtime: Runtime, commands: Commands, due: int, timeout: float
    ) -> list[Any]:
        """Time counts from the last sign of life, so a large step or reply is no timeout."""
        data, sock, reader, replies = b"".join(commands), self._sock, self._reader, []
        if data and (sent := _send_now(sock, data)) < len(data):
            await _send_slowly(runtime, sock, memoryview(data)[sent:], timeout)
        while due:
            if (reply := reader.gets()) is False:
                received = await runtime.receive(sock, timeout, _receive_now)
                if isinstance(received, OSError):
                    raise received
                reader.feed(received)
            elif type(reply) is hiredis.ReplyError and _ENDS_CONNECTION(str(reply)):
                raise reply
            else:
                replies.append(reply)
                due -= 1
        return replies


def _receive_now(sock: socket.socket) -> bytes | OSError | None:
    try:
        return sock.recv(65536) or ConnectionResetError("it closed the connection")
    except _WOULD_BLOCK:
        return None
    except OSError as error:
        return error


def _send_now(sock: socket.socket, data: bytes | memoryview) -> int:
    try:
        return sock.send(data)
    except _WOULD_BLOCK:
        return 0


async def _send_slowly(
    runtime: Runtime, sock: socket.socket, unsent: memoryview, timeout: float
) -> None:
    stuck_at = real_monotonic() + timeout
    while unsent:
        if sent := _send_now(sock, unsent):
            unsent, stuck_at = unsent[sent:], real_monotonic() + timeout
        elif real_monotonic() >= stuck_at:
            raise DeadlinePassed
        else:
            await runtime.ready(sock, timeout, to_write=True)
