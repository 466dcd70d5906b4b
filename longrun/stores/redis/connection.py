"""One connection, on which any runtime sends a batch of commands and reads their replies."""

import re
from collections.abc import Callable, Sequence
from itertools import chain, islice
from typing import Any

import hiredis

from longrun.core.errors import StoreMisconfigured
from longrun.runtime.base import DeadlinePassed, Runtime, would_block
from longrun.runtime.timers import real_monotonic
from longrun.stores.lanes import StoreTimedOut, is_refusal
from longrun.stores.redis.endpoint import Address, Endpoint
from longrun.stores.redis.refusals import describe, explain, judge
from longrun.stores.redis.scripts import read_lua

Commands = Sequence[bytes]
pack_command: Callable[[Any], bytes] = hiredis.pack_command
FAILURES = (DeadlinePassed, OSError, UnicodeError, hiredis.HiredisError)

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
        commands, was_sent = [*chain.from_iterable(steps)], False
        for may_resend in (True, False):  # It may have sat idle through a restart.
            try:
                if not self._is_open:
                    await self.open(runtime)
                was_sent = True
                replies = iter(await self._round_trip(runtime, commands))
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
        return [list(islice(replies, len(step))) for step in steps]

    async def receive(self, runtime: Runtime, timeout: float) -> Any:
        """The next reply. Time counts from the last sign of life, so a large one is no timeout."""
        while (reply := self._reader.gets()) is False:
            if not (received := await runtime.receive(self._sock, timeout)):
                raise ConnectionResetError("it closed the connection")
            self._reader.feed(received)
        if type(reply) is hiredis.ReplyError and _ENDS_CONNECTION(str(reply)):
            raise reply
        return reply

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._sock.close()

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
        replies = await self._round_trip(runtime, [*map(pack_command, commands)])
        for reply in replies:
            if isinstance(reply, hiredis.ReplyError):
                raise reply
        return replies

    async def _round_trip(self, runtime: Runtime, commands: Commands) -> list[Any]:
        unsent, stuck_at = memoryview(b"".join(commands)), real_monotonic() + self._patience
        while unsent:
            try:
                unsent = unsent[self._sock.send(unsent) :]
                stuck_at = real_monotonic() + self._patience
            except OSError as error:
                if not would_block(error):
                    raise
                if real_monotonic() >= stuck_at:
                    raise DeadlinePassed from None
                await runtime.ready(self._sock, self._patience, to_write=True)
        return [await self.receive(runtime, self._patience) for _ in commands]
