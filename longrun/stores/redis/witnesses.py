"""Those who know which server is the primary: sentinels, or a cluster's other nodes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

from hiredis import ReplyError

from longrun.core.errors import StoreMisconfigured, StoreUnavailable
from longrun.runtime.base import Runtime
from longrun.runtime.timers import real_monotonic
from longrun.stores.lanes import Lanes, NotSent, StoreTimedOut, refused
from longrun.stores.redis.connection import Commands, Connection, pack_command
from longrun.stores.redis.endpoint import Address, Endpoint
from longrun.stores.redis.refusals import describe, explain

_PASS_OVER_FOR = 10.0
_NODE = re.compile(r"(?m)^(\w+) (\S*):(\d+)@\S* (\S+) (\S+)")


class NoWitness(NotSent):
    """None of those who were asked could say."""


class Witnesses(ABC):
    def __init__(self, endpoint: Endpoint, patience: float) -> None:
        self._connect = partial(Connection, endpoint, patience, "")
        self._patience = patience
        self._lanes: dict[Address, Lanes[Commands]] = {}
        self._silent_until: dict[Address, float] = {}

    @abstractmethod
    async def vouch(self, runtime: Runtime, address: Address, *, must_answer: bool) -> None:
        """Raise if another server has taken the place of this primary, or is about to."""

    def close(self) -> None:
        for lanes in list(self._lanes.values()):
            lanes.close()

    async def _ask(self, runtime: Runtime, address: Address, *commands: object) -> list[Any]:
        lanes = self._lanes.get(address) or self._lanes.setdefault(
            address, Lanes(partial(self._connect, address), self._patience)
        )
        replies: list[Any] = await lanes.send(runtime, [*map(pack_command, commands)])
        for reply in replies:
            if isinstance(reply, ReplyError):
                raise explain(describe(address), reply)
        return replies

    async def _ask_each(
        self, runtime: Runtime, addresses: Sequence[Address], *commands: object
    ) -> tuple[list[list[Any]], list[StoreUnavailable]]:
        """One that hangs is passed over for a while, or a host that is down would slow all."""
        answers, failures = [], []
        for address in addresses:
            if real_monotonic() >= self._silent_until.get(address, 0.0):
                try:
                    answers.append(await self._ask(runtime, address, *commands))
                except StoreUnavailable as error:
                    failures.append(error)
                    if isinstance(error, StoreTimedOut):
                        self._silent_until[address] = real_monotonic() + _PASS_OVER_FOR
        return answers, failures


class ClusterPeers(Witnesses):
    """Only a node's own replicas can take its place, and they are the first to know."""

    def __init__(self, endpoint: Endpoint, patience: float) -> None:
        super().__init__(endpoint, patience / 2)

    async def vouch(self, runtime: Runtime, address: Address, *, must_answer: bool) -> None:
        [text] = await self._ask(runtime, address, ("CLUSTER", "NODES"))
        nodes = _NODE.findall(text.decode(errors="replace"))
        own = {name for name, _, _, flags, _ in nodes if "myself,master" in flags}
        heirs = [(host, int(port)) for _, host, port, _, of in nodes if of in own and host]
        roles, _ = await self._ask_each(runtime, heirs, ("INFO", "replication"))
        if not own or any(b"role:master" in info for [info] in roles):
            raise NotSent(f"{describe(address)} is no longer a primary of its cluster")


class Sentinels(Witnesses):
    """All are asked, since only the one that leads a failover knows of it from the start."""

    def __init__(self, endpoint: Endpoint, patience: float) -> None:
        super().__init__(endpoint.for_sentinels(), patience / (len(endpoint.sentinels) + 1))
        self._addresses = endpoint.sentinels
        self._service = endpoint.service

    async def primary(self, runtime: Runtime) -> Address:
        self._service = self._service or await self._only_service(runtime)
        locate = ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._service)
        answers, views, doubts = await self._poll(runtime, locate), [], 0
        for services, found in answers:
            if it := services.get(self._service):
                # Once the replica is promoted, it is named here, and in the list only later.
                is_moving = b"failover_in_progress" in it[b"flags"]
                is_moving &= found == [it[b"ip"], it[b"port"]]
                # With a quorum a failover is about to begin, even if the primary is back.
                doubts += b"s_down" in it[b"flags"] and found == [it[b"ip"], it[b"port"]]
                is_moving |= doubts >= int(it[b"quorum"])
                views.append((int(it[b"config-epoch"]), is_moving, found))
        if not views:
            raise _no_such(f"no service {self._service!r}", answers[0][0])
        _, is_moving, (host, port) = max(views)
        if is_moving:
            raise NotSent(f"the sentinels are replacing the primary of {self._service!r}")
        return host.decode(), int(port)

    async def vouch(self, runtime: Runtime, address: Address, *, must_answer: bool) -> None:
        try:
            if await self.primary(runtime) != address:
                raise NotSent(f"{describe(address)} is no longer the primary of {self._service!r}")
        except NoWitness:
            if must_answer:
                raise

    async def _only_service(self, runtime: Runtime) -> str:
        [services], *_ = await self._poll(runtime)
        if len(services) != 1:
            raise _no_such(f"{len(services)} services, and the URL names none", services)
        return str(*services)

    async def _poll(self, runtime: Runtime, *more: object) -> list[list[Any]]:
        """From each sentinel that answers: its services by name, and its replies to `more`."""
        answers, failures = await self._ask_each(
            runtime, self._addresses, ("SENTINEL", "MASTERS"), *more
        )
        if not answers:
            self._silent_until.clear()
            causes = "; ".join(map(str, failures)) or "they hang"
            if failures and all(isinstance(it, StoreMisconfigured) for it in failures):
                raise refused(
                    "the URL must list sentinels, with their own login in ?sentinel_password= "
                    f"and ?sentinel_username=, but {causes}"
                )
            raise NoWitness(f"no sentinel can be reached: {causes}")
        for answer in answers:
            services = [dict(zip(it[::2], it[1::2], strict=True)) for it in answer[0]]
            answer[0] = {it[b"name"].decode(errors="replace"): it for it in services}
        return answers


def _no_such(fault: str, services: dict[str, Any]) -> StoreMisconfigured:
    return refused(
        f"the sentinels watch {fault}: put one of {sorted(services)} in the URL's path, "
        "or in ?master_name="
    )
