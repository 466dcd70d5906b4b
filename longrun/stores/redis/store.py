"""The store protocol over Redis. Each step is one script."""

import os
import struct
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote, unquote

from longrun.core.caller import digest
from longrun.core.record import Record
from longrun.core.token_bucket import Decision, Rate
from longrun.runtime.base import Runtime
from longrun.runtime.clock import SYSTEM_CLOCK
from longrun.runtime.timers import REAL_TIMERS
from longrun.stores.answers import read_answer, write_answer
from longrun.stores.protocol import LIMIT_PATIENCE, Refusal, Terms
from longrun.stores.redis import scripts
from longrun.stores.redis.endpoint import Endpoint
from longrun.stores.redis.listener import Listener
from longrun.stores.redis.records import pack, pack_claim, unpack_job
from longrun.stores.redis.scripts import Script
from longrun.stores.redis.servers import Argument, OutOfMemory, Servers

FORMAT_VERSION = 1

_TIME_TO_UPLOAD = 600
_pack_take = struct.Struct("<dddddd8s").pack
_unpack_bucket = struct.Struct("<dddd8x").unpack
_hash_tag = lru_cache(maxsize=4096)(partial(quote, safe=""))


class RedisStore:
    """Jobs and limits for many hosts.

    Args:
        url: "redis://", "rediss://" for TLS, or either with "+cluster".
    """

    def __init__(self, url: str) -> None:
        self._endpoint = Endpoint(url)

    def open(self, terms: Terms) -> "RedisSession":
        return RedisSession(self._endpoint, terms)


class RedisSession:
    def __init__(self, endpoint: Endpoint, terms: Terms) -> None:
        self._terms = terms
        self._root = f"{terms.namespace}:{FORMAT_VERSION}:"
        # Apart, so that counting a request never waits behind a large answer.
        self._jobs = Servers(endpoint, terms.patience, holds_keys=True)
        self._limits = Servers(endpoint, LIMIT_PATIENCE, holds_keys=False)
        self._listener = Listener(endpoint, self._jobs, f"{self._root}news")
        self._refresh_on_use = int(terms.allowance.refresh_on_use)
        # Hosts agree by using the server's clock, unless a test brings its own.
        self._own_now = None if terms.clock is SYSTEM_CLOCK else terms.clock.now
        self._own_lease_now = None if terms.clock.real is REAL_TIMERS else terms.clock.real.now

    async def check(self, runtime: Runtime) -> None:
        for address in await self._jobs.primaries(runtime):
            await self._jobs.ask(runtime, address, "PING")

    async def claim(
        self, runtime: Runtime, job: Record, max_running: int, may_start: bool
    ) -> Record | Refusal:
        terms = (max_running, int(may_start), self._terms.lease, self._refresh_on_use)
        try:
            reply = await self._run(runtime, scripts.CLAIM, job.account, pack_claim(job), *terms)
        except OutOfMemory:
            return Refusal.NO_ROOM
        if isinstance(reply, bytes):
            return Refusal(reply.decode())
        return await self._unpack(runtime, job.account, reply)

    async def withdraw(self, runtime: Runtime, job: Record) -> None:
        await self._run(runtime, scripts.WITHDRAW, job.account, job.id)

    async def renew(
        self, runtime: Runtime, jobs: Sequence[Record], lease: float
    ) -> Collection[str]:
        clocks = self._clocks()
        calls = [(self._under(job.account), clocks, job.id, job.progress, lease) for job in jobs]
        replies = await self._jobs.run_all(runtime, scripts.RENEW, calls)
        return [job.id for job, must_stop in zip(jobs, replies, strict=True) if must_stop]

    async def finish(self, runtime: Runtime, job: Record, frees_key: bool) -> int | None:
        def put_chunk(number: int, chunk: bytes) -> Awaitable[object]:
            life = int(job.keep) + _TIME_TO_UPLOAD
            return self._jobs.run(
                runtime, scripts.PUT_CHUNK, self._chunks(job), number, chunk, life
            )

        answer = await write_answer(runtime, job.answer, put_chunk)
        size, allowance = 0 if job.answer is None else len(job.answer.body), self._terms.allowance
        evicted: int | None = await self._run(
            runtime, scripts.FINISH, job.account, job.id, job.state.encode(), job.progress,
            answer, size, int(frees_key), allowance.answers, allowance.size,
        )  # fmt: skip
        return evicted

    async def read(self, runtime: Runtime, account: str, job_id: str) -> Record | None:
        is_watched = int(job_id in self._listener.watchers.by_job)
        reply = await self._run(
            runtime, scripts.READ, account, job_id, self._refresh_on_use, is_watched
        )
        return None if reply is None else await self._unpack(runtime, account, reply)

    async def request_stop(self, runtime: Runtime, account: str, job_id: str) -> None:
        await self._run(runtime, scripts.REQUEST_STOP, account, job_id)

    async def list_jobs(
        self, runtime: Runtime, account: str, credential: str | None, before: int | None, count: int
    ) -> list[Record]:
        below = "+inf" if before is None else f"({before}"
        replies = await self._run(runtime, scripts.LIST, account, pack(credential), below, count)
        return [unpack_job(account, packed) for packed, _ in replies]

    async def accounts(self, runtime: Runtime) -> list[str]:
        accounts: set[str] = set()
        for address in await self._jobs.primaries(runtime):
            cursor = None
            while cursor != b"0":
                scan = ("SCAN", cursor or 0, "MATCH", self._root + "{*}:listed", "COUNT", 1000)
                cursor, keys = await self._jobs.ask(runtime, address, *scan)
                accounts.update(unquote(key.partition(b"{")[2].partition(b"}")[0]) for key in keys)
        return sorted(accounts)

    def watch(self, job_id: str, wake: Callable[[], object]) -> None:
        self._listener.watch(job_id, wake)

    def unwatch(self, job_id: str, wake: Callable[[], object]) -> None:
        self._listener.watchers.remove(job_id, wake)

    async def take(
        self, runtime: Runtime, limit: str, subject: str, rate: Rate, cost: int
    ) -> Decision:
        key = self._root + "bucket:" + digest(f"{limit}\n{subject}")
        now = self._own_now() if self._own_now else -1.0
        step = _pack_take(
            cost,
            rate.size + rate.slack,
            rate.per_second,
            rate.period,
            rate.window,
            now,
            os.urandom(8),
        )
        _, since, spent_before, now = _unpack_bucket(
            await self._limits.run(runtime, scripts.TAKE, key, step)
        )
        return rate.take(complex(spent_before, since), cost, now)[0]

    async def hold_slot(self, runtime: Runtime, pool: str, holder: str, slots: int) -> bool:
        call = self._slot_call("hold", pool, holder, self._terms.lease)
        return bool(await self._limits.run(runtime, scripts.SLOT, *call, slots))

    async def renew_slots(
        self, runtime: Runtime, held: Sequence[tuple[str, str]], lease: float
    ) -> None:
        calls = [self._slot_call("renew", pool, holder, lease) for pool, holder in held]
        await self._limits.run_all(runtime, scripts.SLOT, calls)

    async def release_slot(self, runtime: Runtime, pool: str, holder: str) -> None:
        await self._limits.run(runtime, scripts.SLOT, *self._slot_call("release", pool, holder, 0))

    def close(self) -> None:
        self._listener.close()
        self._jobs.close()
        self._limits.close()

    def _under(self, account: str) -> str:
        """The start of an account's keys. The braces put them all in one slot of a cluster."""
        return f"{self._root}{{{_hash_tag(account)}}}:"

    def _chunks(self, job: Record) -> str:
        return f"{self._under(job.account)}chunks:{job.id}"

    def _clocks(self) -> bytes:
        if self._own_now is None:
            return b""
        return pack(self._own_now()) + pack(self._own_lease_now and self._own_lease_now())

    def _run(
        self, runtime: Runtime, script: Script, account: str, *args: Argument
    ) -> Awaitable[Any]:
        return self._jobs.run(runtime, script, self._under(account), self._clocks(), *args)

    def _slot_call(
        self, action: str, pool: str, holder: str, lease: float
    ) -> tuple[str, str, str, float, Argument]:
        now = self._own_lease_now() if self._own_lease_now else ""
        return f"{self._root}pool:{digest(pool)}", action, holder, lease, now

    async def _unpack(self, runtime: Runtime, account: str, reply: list[Any]) -> Record:
        job = unpack_job(account, reply[0])
        if reply[1] is not None:

            def get_chunk(number: int) -> Awaitable[bytes | None]:
                return self._jobs.run(runtime, scripts.GET_CHUNK, self._chunks(job), number)

            await read_answer(runtime, job, reply[1], get_chunk)
        return job
