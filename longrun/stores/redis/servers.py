"""Sends each script to the server that holds its keys: the primary, or a node of a cluster."""

import secrets
from binascii import crc_hqx
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec
from hiredis import ReplyError

from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.runtime.base import Runtime
from longrun.runtime.clock import SYSTEM_CLOCK
from longrun.runtime.timers import REAL_TIMERS
from longrun.stores.lanes import Lanes, StoreTimedOut
from longrun.stores.protocol import LIMIT_PATIENCE, Terms
from longrun.stores.redis.connection import Commands, Connection, pack_command
from longrun.stores.redis.endpoint import Address, Endpoint
from longrun.stores.redis.refusals import describe, explain
from longrun.stores.redis.replicas import LOOK, Listing, Replicas
from longrun.stores.redis.scripts import script
from longrun.stores.redis.witnesses import ClusterPeers, Sentinels

Call = tuple[Sequence[str], object]  # A script's keys, and its step's arguments.

_pack = msgspec.msgpack.Encoder().encode
_SLOTS = 16384
_MOST_ATTEMPTS = 4


def always(reply: object) -> bool:
    return True


def never(reply: object) -> bool:
    return False


def _tag_of(key: str) -> str:
    return key.partition("{")[2].partition("}")[0] or key


class Servers:
    def __init__(self, endpoint: Endpoint, terms: Terms, *, for_jobs: bool) -> None:
        self.root = f"{terms.namespace}:1:"  # Later formats only add to the first, in its keys.
        self.is_cluster = endpoint.is_cluster
        self._only = None if endpoint.is_cluster or endpoint.sentinels else endpoint.seed
        self._known = [endpoint.seed]  # The first is asked for the cluster's layout.
        self._seed, self._clock = endpoint.seed, terms.clock
        self._patience = patience = terms.patience if for_jobs else LIMIT_PATIENCE
        self.connect = partial(Connection, endpoint, patience, self.root if for_jobs else "")
        self._lanes: dict[Address, Lanes[Commands]] = {}
        self._owners: list[Address | None] = []  # By slot; empty when it must be asked for.
        self._sentinels = Sentinels(endpoint, patience) if endpoint.sentinels else None
        witnesses = ClusterPeers(endpoint, patience) if self.is_cluster else self._sentinels
        self.replicas = Replicas(self.connect, patience, witnesses)
        self._for_jobs = for_jobs  # A count that a failover loses is no broken promise.

    async def run(
        self,
        runtime: Runtime,
        name: str,
        call: Call,
        *raw: bytes,
        must_last: Callable[[Any], bool] = always,
    ) -> Any:
        """A reply that `must_last` comes only once the replicas have all that it rests on."""
        key, is_loaded, failure = call[0][0], True, None
        try:
            for _ in range(_MOST_ATTEMPTS):
                address = self._only or await self._owner(runtime, key)
                command = self._command(name, call, raw, is_loaded)
                try:
                    [reply], listing = await self._send(runtime, address, (command,))
                except (StoreTimedOut, StoreMisconfigured):
                    raise
                except StoreUnavailable as error:
                    if failure or self._only:
                        raise
                    failure = error  # It may have been replaced since this process last asked.
                    if await self._owner(runtime, key) == address:
                        raise
                    continue
                if type(reply) is not ReplyError:
                    if listing and must_last(reply):
                        mark = f"{self.root}{{{_tag_of(key)}}}:mark"
                        await self.replicas.confirm(runtime, address, listing, mark)
                    return reply
                if str(reply).startswith("NOSCRIPT"):
                    is_loaded = False
                elif str(reply).startswith("MOVED") and self.is_cluster:
                    self._owners = []
                else:
                    break
            raise explain(describe(address), reply)
        except StoreUnavailable as error:
            if failure is not None and failure.may_have_landed:
                error.may_have_landed = True
            raise

    async def run_all(self, runtime: Runtime, name: str, calls: Sequence[Call]) -> list[Any]:
        """`run` for each, in one trip to each server, even if one is down. None `must_last`."""
        by_server: dict[Address, list[int]] = {}
        for at, (keys, _) in enumerate(calls):
            by_server.setdefault(self._only or await self._owner(runtime, keys[0]), []).append(at)
        replies, failure = {}, None
        for address, places in by_server.items():
            # The first brings the script, which spares the rest a second trip after a restart.
            commands = [self._command(name, calls[at], (), at != places[0]) for at in places]
            try:
                answered, _ = await self._send(runtime, address, commands)
                for at, reply in zip(places, answered, strict=True):
                    if isinstance(reply, ReplyError):
                        reply = await self.run(runtime, name, calls[at], must_last=never)
                    replies[at] = reply
            except StoreUnavailable as error:
                failure = error
        if failure is not None:
            raise failure
        return [replies[at] for at in range(len(calls))]

    async def ask(self, runtime: Runtime, address: Address, *command: object) -> Any:
        [reply], _ = await self._send(runtime, address, (pack_command(command),), are_steps=False)
        if isinstance(reply, ReplyError):
            raise explain(describe(address), reply)
        return reply

    async def primaries(self, runtime: Runtime) -> set[Address]:
        owners = [self._only] if self._only else self._owners or await self._learn_layout(runtime)
        return {address for address in owners if address}

    async def any_node(self, runtime: Runtime) -> Address:
        """Every node of a cluster hears every message."""
        if self._sentinels:
            return await self._sentinels.primary(runtime)
        return secrets.choice(self._known)

    def close(self) -> None:
        self.replicas.close()
        for lanes in list(self._lanes.values()):
            lanes.close()

    def _command(self, name: str, call: Call, raw: Sequence[bytes], is_loaded: bool) -> bytes:
        (source, digest), (keys, step), clock, times = script(name), call, self._clock, b""
        if clock is not SYSTEM_CLOCK:  # Otherwise hosts agree by using the server's.
            times = _pack(clock.now()) + _pack(clock.real is not REAL_TIMERS and clock.real.now())
        start = ("EVALSHA", digest) if is_loaded else ("EVAL", source)
        return pack_command((*start, len(keys), *keys, times, _pack(step), *raw))

    async def _send(
        self, runtime: Runtime, address: Address, commands: Commands, are_steps: bool = True
    ) -> tuple[list[Any], Listing | None]:
        """The replies and, after steps for jobs, where the server's replicas stood, if any."""
        lanes = self._lanes.get(address) or self._lanes.setdefault(
            address, Lanes(partial(self.connect, address), self._patience)
        )
        try:
            if not (self._for_jobs and are_steps) or self.replicas.has_none(address):
                return await lanes.send(runtime, commands), None
            *replies, info = await lanes.send(runtime, (*commands, LOOK))
            try:
                return replies, await self.replicas.note(runtime, address, info)
            except StoreUnavailable:
                lanes.close()  # Its name may lead to the new primary by now.
                raise
        except StoreUnavailable:
            self._doubt(address)
            raise

    def _doubt(self, address: Address) -> None:
        """A replica may take over, and another node or a sentinel will know."""
        self._owners, self._known = [], sorted(self._known, key=address.__eq__)

    async def _owner(self, runtime: Runtime, key: str) -> Address:
        owners = self._owners or await self._learn_layout(runtime)
        return owners[crc_hqx(_tag_of(key).encode(), 0) % len(owners)] or self._known[0]

    async def _learn_layout(self, runtime: Runtime) -> list[Address | None]:
        owners: list[Address | None]
        if self._sentinels:
            owners = self._owners = [await self._sentinels.primary(runtime)]
            return owners
        asked = self._known[0]
        layout = await self.ask(runtime, asked, "CLUSTER", "SLOTS")
        if owners := self._owners:  # A concurrent step has just done the rest.
            return owners
        owners = [None] * _SLOTS
        known = [asked, self._seed]
        for first, last, *nodes in layout:
            addresses = [((host or b"").decode() or asked[0], port) for host, port, *_ in nodes]
            owners[first : last + 1] = [addresses[0]] * (last + 1 - first)
            known += addresses
        self._known, self._owners = list(dict.fromkeys(known)), owners
        return owners
