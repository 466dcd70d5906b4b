"""Sends each script to the server that holds its keys: the only one, or a node of a cluster."""

from binascii import crc_hqx
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
from hiredis import ReplyError

from longrun.core.errors import StoreUnavailable
from longrun.runtime.base import Runtime
from longrun.runtime.clock import SYSTEM_CLOCK
from longrun.runtime.timers import REAL_TIMERS
from longrun.stores.lanes import Lanes
from longrun.stores.protocol import LIMIT_PATIENCE, Terms
from longrun.stores.redis.connection import Commands, Connection, pack_command
from longrun.stores.redis.endpoint import Address, Endpoint
from longrun.stores.redis.refusals import describe, explain
from longrun.stores.redis.scripts import script

Call = tuple[Sequence[str], object]  # A script's keys, and its step's arguments.

_pack = msgspec.msgpack.Encoder().encode
_SLOTS = 16384
_MOST_ATTEMPTS = 4


class Servers:
    def __init__(self, endpoint: Endpoint, terms: Terms, *, for_jobs: bool) -> None:
        self.root = f"{terms.namespace}:1:"  # Later formats only add to the first, in its keys.
        self.only = None if endpoint.is_cluster else endpoint.seed
        self.known = [endpoint.seed]  # The first is asked for the cluster's layout.
        self._seed, self._clock = endpoint.seed, terms.clock
        self._patience = patience = terms.patience if for_jobs else LIMIT_PATIENCE
        self.connect = partial(Connection, endpoint, patience, self.root if for_jobs else "")
        self._lanes: dict[Address, Lanes[Commands]] = {}
        self._owners: list[Address | None] = []  # By slot; empty when it must be asked for.

    async def run(self, runtime: Runtime, name: str, call: Call, *raw: bytes) -> Any:
        is_loaded = True
        for _ in range(_MOST_ATTEMPTS):
            address = self.only or await self._owner(runtime, call[0][0])
            command = self._command(name, call, raw, is_loaded)
            [reply] = await self._send(runtime, address, (command,))
            if type(reply) is not ReplyError:
                return reply
            if str(reply).startswith("NOSCRIPT"):
                is_loaded = False
            elif str(reply).startswith("MOVED") and not self.only:
                self._owners = []
            else:
                break
        raise explain(describe(address), reply)

    async def run_all(self, runtime: Runtime, name: str, calls: Sequence[Call]) -> list[Any]:
        """`run` for each, in one trip to each server, even if one is down."""
        by_server: dict[Address, list[int]] = {}
        for at, (keys, _) in enumerate(calls):
            by_server.setdefault(self.only or await self._owner(runtime, keys[0]), []).append(at)
        replies, failure = {}, None
        for address, places in by_server.items():
            # The first brings the script, which spares the rest a second trip after a restart.
            commands = [self._command(name, calls[at], (), at != places[0]) for at in places]
            try:
                for at, it in zip(
                    places, await self._send(runtime, address, commands), strict=True
                ):
                    is_error = isinstance(it, ReplyError)
                    replies[at] = await self.run(runtime, name, calls[at]) if is_error else it
            except StoreUnavailable as error:
                failure = error
        if failure is not None:
            raise failure
        return [replies[at] for at in range(len(calls))]

    async def ask(self, runtime: Runtime, address: Address, *command: object) -> Any:
        [reply] = await self._send(runtime, address, (pack_command(command),))
        if isinstance(reply, ReplyError):
            raise explain(describe(address), reply)
        return reply

    async def primaries(self, runtime: Runtime) -> set[Address]:
        owners = [self.only] if self.only else self._owners or await self._learn_layout(runtime)
        return {address for address in owners if address}

    def close(self) -> None:
        for lanes in list(self._lanes.values()):
            lanes.close()

    def _command(self, name: str, call: Call, raw: Sequence[bytes], is_loaded: bool) -> bytes:
        (source, digest), (keys, step), clock, times = script(name), call, self._clock, b""
        if clock is not SYSTEM_CLOCK:  # Otherwise hosts agree by using the server's.
            times = _pack(clock.now()) + _pack(clock.real is not REAL_TIMERS and clock.real.now())
        start = ("EVALSHA", digest) if is_loaded else ("EVAL", source)
        return pack_command((*start, len(keys), *keys, times, _pack(step), *raw))

    async def _send(self, runtime: Runtime, address: Address, commands: Commands) -> Any:
        lanes = self._lanes.get(address) or self._lanes.setdefault(
            address, Lanes(partial(self.connect, address), self._patience)
        )
        try:
            return await lanes.send(runtime, commands)
        except StoreUnavailable:
            # A replica may take over, and another node will know.
            self._owners, self.known = [], sorted(self.known, key=address.__eq__)
            raise

    async def _owner(self, runtime: Runtime, key: str) -> Address:
        tag = key.partition("{")[2].partition("}")[0] or key
        owners = self._owners or await self._learn_layout(runtime)
        return owners[crc_hqx(tag.encode(), 0) % _SLOTS] or self.known[0]

    async def _learn_layout(self, runtime: Runtime) -> list[Address | None]:
        asked = self.known[0]
        layout = await self.ask(runtime, asked, "CLUSTER", "SLOTS")
        if self._owners:  # A concurrent step has just done the rest.
            return self._owners
        owners: list[Address | None] = [None] * _SLOTS
        known = [asked, self._seed]
        for first, last, *nodes in layout:
            addresses = [((host or b"").decode() or asked[0], port) for host, port, *_ in nodes]
            owners[first : last + 1] = [addresses[0]] * (last + 1 - first)
            known += addresses
        self.known, self._owners = list(dict.fromkeys(known)), owners
        return owners
