"""Sends each command to the server that holds its key: the only one, or a node of a cluster."""

from binascii import crc_hqx
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import hiredis
from hiredis import ReplyError

from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.runtime.base import Runtime
from longrun.stores.lanes import Lanes, NotSent
from longrun.stores.redis.endpoint import Address, Endpoint, describe
from longrun.stores.redis.pipeline import Commands, Pipeline
from longrun.stores.redis.scripts import Script

Argument = bytes | str | int | float

pack_command: Callable[[Any], bytes] = hiredis.pack_command

_SLOTS = 16384
_MOST_ATTEMPTS = 4


class OutOfMemory(NotSent):
    """The server is at its `maxmemory`."""


class Servers:
    def __init__(self, endpoint: Endpoint, patience: float, *, holds_keys: bool) -> None:
        self._endpoint = endpoint
        self._only_server = None if endpoint.is_cluster else endpoint.seed
        self._patience = patience
        self._holds_keys = holds_keys
        self._lanes: dict[Address, Lanes[Commands]] = {}
        self.known = [endpoint.seed]  # The first is asked for the cluster's layout.
        self._owners: list[Address | None] = []  # By slot; empty when it must be asked for.

    async def run(self, runtime: Runtime, script: Script, key: str, *args: Argument) -> Any:
        """Run a script whose keys all share the slot of `key`."""
        command = pack_command((b"EVALSHA", script.sha, b"1", key, *args))
        for _ in range(_MOST_ATTEMPTS):
            address = self._only_server or await self._owner(runtime, key)
            [reply] = await self._send(runtime, address, (command,))
            if reply.__class__ is not ReplyError:
                return reply
            if str(reply).startswith("NOSCRIPT"):
                command = pack_command((b"EVAL", script.source, b"1", key, *args))
            elif str(reply).startswith("MOVED") and self._endpoint.is_cluster:
                self._owners = []
            else:
                break
        raise _explain(address, str(reply))

    async def run_all(
        self, runtime: Runtime, script: Script, calls: Sequence[tuple[Any, ...]]
    ) -> list[Any]:
        """`run` for each (key, *args), in one trip to each server, even if one is down."""
        by_server: dict[Address, list[int]] = {}
        for number, call in enumerate(calls):
            by_server.setdefault(
                self._only_server or await self._owner(runtime, call[0]), []
            ).append(number)
        replies: list[Any] = [None] * len(calls)
        failure = None
        for address, numbers in by_server.items():
            commands = [pack_command((b"EVALSHA", script.sha, b"1", *calls[it])) for it in numbers]
            try:
                # Loading it each time spares a second trip for all after a restart.
                load = pack_command((b"SCRIPT", b"LOAD", script.source))
                _, *answered = await self._send(runtime, address, [load, *commands])
                for number, reply in zip(numbers, answered, strict=True):
                    is_error = isinstance(reply, ReplyError)
                    replies[number] = (
                        await self.run(runtime, script, *calls[number]) if is_error else reply
                    )
            except StoreUnavailable as error:
                failure = error
        if failure is not None:
            raise failure
        return replies

    async def ask(self, runtime: Runtime, address: Address, *command: Argument) -> Any:
        [reply] = await self._send(runtime, address, (pack_command(command),))
        if isinstance(reply, ReplyError):
            raise _explain(address, str(reply))
        return reply

    async def primaries(self, runtime: Runtime) -> list[Address]:
        if not self._endpoint.is_cluster:
            return [self._endpoint.seed]
        return sorted({it for it in self._owners or await self._learn_layout(runtime) if it})

    def close(self) -> None:
        for lanes in list(self._lanes.values()):
            lanes.close()

    async def _send(self, runtime: Runtime, address: Address, commands: Commands) -> Any:
        lanes = self._lanes.get(address)
        if lanes is None:
            open_pipeline = partial(
                Pipeline, self._endpoint, address, self._patience, self._holds_keys
            )
            lanes = self._lanes.setdefault(address, Lanes(open_pipeline, self._patience))
        try:
            return await lanes.send(runtime, commands)
        except StoreUnavailable:
            # A replica may take over, and another node will know.
            self._owners = []
            self.known = sorted(self.known, key=address.__eq__)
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
        known = dict.fromkeys([asked, self._endpoint.seed])
        for first, last, *nodes in layout:
            addresses = [((host or b"").decode() or asked[0], port) for host, port, *_ in nodes]
            owners[first : last + 1] = [addresses[0]] * (last + 1 - first)
            known.update(dict.fromkeys(addresses))
        self.known, self._owners = list(known), owners
        return owners


def _explain(address: Address, error: str) -> StoreUnavailable:
    server = describe(address)
    if "OOM command not allowed" in error:
        return OutOfMemory(f"{server} is out of memory")
    if error.startswith("MOVED"):
        return StoreMisconfigured(
            f"{server} is a node of a cluster: use redis+cluster:// in the URL"
        )
    if "cluster support disabled" in error:
        return StoreMisconfigured(f"{server} is not a cluster: use redis:// in the URL")
    if error.startswith(("NOAUTH", "NOPERM")):
        return StoreMisconfigured(f"{server} denies longrun a command that it needs: {error}")
    # ASK is among these: while a slot moves, neither node has all of an account's keys.
    return StoreUnavailable(f"{server} answered: {error[:300]}")
