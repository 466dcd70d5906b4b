"""Finds jobs of all accounts. The index says where to look, and each job speaks for itself."""

import math
import re
from collections.abc import Callable, Iterable
from itertools import chain
from urllib.parse import unquote

from msgspec.structs import replace

from longrun.core.caller import digest
from longrun.core.job_state import INTERRUPTED, RUNNING
from longrun.core.query import Query
from longrun.core.stored_job import Snapshot
from longrun.runtime.base import Runtime
from longrun.runtime.timers import real_monotonic
from longrun.stores.redis.index import Index
from longrun.stores.redis.records import snapshot_of
from longrun.stores.redis.servers import Servers, never
from longrun.stores.redis.shelves import microseconds, name_of_kind, number_of

_PAGE = 250
_CATCH_UP_EVERY = 5.0
_KEYS_PER_SCAN = 300
_JOBS_IN_VAIN = 200
# An idempotency key may hold ":job:" too.
_account_and_id = re.compile(rb"[^{]*\{([^}]+)\}:job:([0-9a-f]{32})").fullmatch


class RedisSearch:
    def __init__(self, servers: Servers, index: Index, under: Callable[[str], list[str]]) -> None:
        self._servers = servers
        self._index = index
        self._under = under
        self._catch_up_at = -math.inf

    async def search(self, runtime: Runtime, query: Query, count: int) -> list[Snapshot]:
        if query.account and not query.key:
            ids = [query.id] if query.id else await self._listed(runtime, query.account)
            jobs = await self._look(runtime, [it + query.account for it in ids])
            return query.pick(jobs.values(), count)
        await self._index.flush(runtime)
        if real_monotonic() >= self._catch_up_at:
            self._catch_up_at = real_monotonic() + _CATCH_UP_EVERY
            await self._catch_up(runtime)
        if query.id or query.key:
            return query.pick(await self._find(runtime, query), count)
        wants_running = RUNNING in query.states or INTERRUPTED in query.states
        jobs = await self._running(runtime) if wants_running else {}
        if len(newest := query.pick(jobs.values(), count)) == count:
            query = replace(query, since=newest[-1].started_at)  # Older ones need not be read.
        jobs |= await self._ended(runtime, query, count)
        return query.pick(jobs.values(), count)

    async def _listed(self, runtime: Runtime, account: str) -> list[str]:
        call = self._under(account), ()
        ids = await self._servers.run(runtime, "jobs/look", call, must_last=never)
        return [it.decode() for it in ids]

    async def _find(self, runtime: Runtime, query: Query) -> Iterable[Snapshot]:
        by = ("id", number_of(query.id)) if query.id else ("key", number_of(digest(query.key)))
        entries = {it.decode() for it in await self._index.ask(runtime, "find", *by)}
        own = [it for it in entries if query.account in ("", it[32:])]
        return (await self._look(runtime, own)).values()

    async def _running(self, runtime: Runtime) -> dict[str, Snapshot]:
        entries = [it.decode() for it in await self._index.ask(runtime, "running")]
        jobs = await self._look(runtime, entries)
        await self._index.file(runtime, [it for it in jobs.values() if it.state is not RUNNING])
        await self._index.drop(runtime, [("running", it) for it in entries if it not in jobs])
        return jobs

    async def _ended(self, runtime: Runtime, query: Query, count: int) -> dict[str, Snapshot]:
        jobs: dict[str, Snapshot] = {}
        kind, states = query.kind and name_of_kind(query.kind), dict.fromkeys(query.states, True)
        since, size = microseconds(query.since), min(count, _PAGE)
        before = microseconds(query.before[0]), query.before[1]
        while len(jobs) < count:
            page = await self._index.ask(runtime, "newest", states, kind, since, *before, size)
            places = [(shelf.decode(), entry.decode()) for _, entry, shelf in page]
            found = await self._look(runtime, [entry for _, entry in places])
            jobs |= {entry: job for entry, job in found.items() if query.matches(job)}
            stale = [
                (shelf, entry)
                for shelf, entry in places
                if entry not in found or not shelf.startswith(found[entry].state)
            ]
            await self._index.drop(runtime, stale)
            if len(page) < size:
                break
            before, size = (str(page[-1][0]), places[-1][1][:32]), _PAGE
        return jobs

    async def _catch_up(self, runtime: Runtime) -> None:
        """Enter the jobs of older workers, and of those that died before they wrote the index.

        It looks through all of a small store. In a large one it goes on from where it left off,
        for as long as it finds many that are missing.
        """
        root = self._servers.root
        for address in await self._servers.primaries(runtime):
            server, in_vain = str(address), 0
            cursor = await self._index.ask(runtime, "cursor", server)
            while in_vain < _JOBS_IN_VAIN:
                scan = ("SCAN", cursor, "MATCH", root + "{*}:job:*", "COUNT", _KEYS_PER_SCAN)
                cursor, keys = await self._servers.ask(runtime, address, *scan)
                names = filter(None, map(_account_and_id, keys))
                jobs = await self._look(runtime, [unquote(it[2] + it[1]) for it in names])
                missing = await self._index.file(runtime, list(jobs.values()))
                if missing * 10 <= len(jobs):
                    in_vain += max(len(jobs), 5)  # Most keys may be another program's.
                if cursor == b"0":
                    break
            await self._index.ask(runtime, "cursor", server, cursor.decode())

    async def _look(self, runtime: Runtime, entries: list[str]) -> dict[str, Snapshot]:
        jobs = {}
        for start in range(0, len(entries), _PAGE):
            some = entries[start : start + _PAGE]
            # A cluster's accounts lie in different slots, so each needs a script of its own.
            calls = [
                ([self._under(it[32:])[0] for it in batch], [it[:32] for it in batch])
                for batch in ([[it] for it in some] if self._servers.is_cluster else [some])
            ]
            replies = await self._servers.run_all(runtime, "jobs/look", calls)
            for entry, found in zip(some, chain.from_iterable(replies), strict=True):
                if found is not None:
                    jobs[entry] = snapshot_of(entry[32:], found[0], None, found[1].decode())
        return jobs
