"""A job's two steps on each store: a claim under a key and a cap, and a finish under an LRU.

They leave out leases that lapse, outages and all else that a quick job never meets.
"""

import asyncio
import sqlite3
import time
from collections import OrderedDict, deque
from typing import Any, Protocol, cast
from urllib.parse import urlsplit

import asyncpg
import hiredis

from benchmarks.harness import MEMORY, POSTGRES, REDIS, SQLITE, Store

CAP = KEPT = 500


class Ledger(Protocol):
    async def claim(self, name: str, digest: bytes) -> bytes | None:
        """The digest and the answer of an earlier job of that name, or else start one."""

    async def finish(self, name: str, record: bytes) -> None: ...


class InMemory:
    def __init__(self) -> None:
        self._records: dict[str, bytes] = {}
        self._leases: dict[str, float] = {}
        self._expiries: OrderedDict[str, float] = OrderedDict()

    async def claim(self, name: str, digest: bytes) -> bytes | None:
        if (record := self._records.get(name)) and self._expiries[name] > time.time():
            self._expiries.move_to_end(name)
            return record
        assert len(self._leases) < CAP
        self._records[name], self._leases[name] = digest, time.monotonic() + 30
        return None

    async def finish(self, name: str, record: bytes) -> None:
        del self._leases[name]
        self._records[name], self._expiries[name] = record, time.time() + 3600
        if len(self._expiries) > KEPT:
            self._records[self._expiries.popitem(last=False)[0]] = b""


_CLAIM = f"""
local record, now = redis.call('GET', KEYS[1]), redis.call('TIME')[1]
if record then redis.call('ZADD', 'lru', 'XX', now, KEYS[1]) return record end
assert(redis.call('ZCARD', 'running') < {CAP})
redis.call('ZADD', 'running', now, KEYS[1])
redis.call('SET', KEYS[1], ARGV[1], 'EX', '90000')
"""
_FINISH = f"""
local time = redis.call('TIME')
redis.call('ZREM', 'running', KEYS[1])
redis.call('SET', KEYS[1], ARGV[1], 'EX', '90000')
redis.call('ZADD', 'lru', time[1] + time[2] / 1000000, KEYS[1])
if redis.call('ZCARD', 'lru') > {KEPT} then
  redis.call('SET', redis.call('ZPOPMIN', 'lru')[1], '', 'KEEPTTL')
end
"""


class OnRedis(asyncio.Protocol):
    """Commands that come while others are away share the next write."""

    @classmethod
    async def open(cls, store: Store) -> "OnRedis":
        url = urlsplit(store.plain_url)
        _, self = await asyncio.get_running_loop().create_connection(
            cls, "127.0.0.1", url.port or 0
        )
        await self.ask("SELECT", url.path[1:])
        self._claim, self._finish = [
            await self.ask("SCRIPT", "LOAD", it) for it in (_CLAIM, _FINISH)
        ]
        return self

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._write = cast(asyncio.Transport, transport).write
        self._reader, self._unsent = hiredis.Reader(), list[bytes]()
        self._awaited: deque[asyncio.Future[Any]] = deque()

    def data_received(self, data: bytes) -> None:
        self._reader.feed(data)
        while (reply := self._reader.gets()) is not False:
            assert not isinstance(reply, Exception), reply
            self._awaited.popleft().set_result(reply)
        if self._unsent:
            self._write(b"".join(self._unsent))
            self._unsent.clear()

    def ask(self, *command: str | bytes | int) -> asyncio.Future[Any]:
        (self._unsent.append if self._awaited else self._write)(hiredis.pack_command(command))
        self._awaited.append(reply := asyncio.Future[Any]())
        return reply

    async def claim(self, name: str, digest: bytes) -> bytes | None:
        return cast(bytes | None, await self.ask("EVALSHA", self._claim, 1, name, digest))

    async def finish(self, name: str, record: bytes) -> None:
        await self.ask("EVALSHA", self._finish, 1, name, record)


class OnPostgres:
    """One statement and one commit each, with no cap and no LRU."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    @classmethod
    async def open(cls, store: Store) -> "OnPostgres":
        return cls(await _with_a_table(store))

    async def claim(self, name: str, digest: bytes) -> bytes | None:
        query = """WITH new AS (INSERT INTO jobs VALUES ($1, $2) ON CONFLICT DO NOTHING)
            SELECT record FROM jobs WHERE name = $1"""
        return cast(bytes | None, await self._connection.fetchval(query, name, digest))

    async def finish(self, name: str, record: bytes) -> None:
        await self._connection.execute("UPDATE jobs SET record = $2 WHERE name = $1", name, record)


class OnPostgresInBatches:
    """For jobs without keys: steps that come during a commit share the next, with no cap or LRU."""

    @classmethod
    async def open(cls, store: Store) -> "OnPostgresInBatches":
        return cls(await _with_a_table(store))

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._due: dict[str, bytes] = {}
        self._turn = asyncio.Lock()

    async def claim(self, name: str, digest: bytes) -> None:
        await self.finish(name, digest)

    async def finish(self, name: str, record: bytes) -> None:
        query = """INSERT INTO jobs SELECT * FROM unnest($1::text[], $2::bytea[])
            ON CONFLICT (name) DO UPDATE SET record = excluded.record"""
        (due := self._due)[name] = record
        if len(due) == 1:  # The first of a batch sends it.
            sent = self._sent = asyncio.Event()
            async with self._turn:
                await asyncio.sleep(0)
                self._due = {}
                await self._connection.execute(query, [*due], [*due.values()])
            sent.set()
        else:
            await self._sent.wait()


async def _with_a_table(store: Store) -> Any:
    connection = await asyncpg.connect(store.plain_url)
    await connection.execute("CREATE TABLE jobs (name text PRIMARY KEY, record bytea)")
    return connection


class OnSqlite:
    """For jobs without keys: only a finish waits for the disk, on a thread, with all others due."""

    @classmethod
    async def open(cls, store: Store) -> "OnSqlite":
        return cls(store.path)

    def __init__(self, path: str) -> None:
        self._db = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("CREATE TABLE jobs (name TEXT PRIMARY KEY, record BLOB)")
        self._due: list[tuple[str, bytes]] = []
        self._turn = asyncio.Lock()

    async def claim(self, name: str, digest: bytes) -> None:
        self._due.append((name, digest))
        if not self._turn.locked():
            self._commit("NORMAL")

    async def finish(self, name: str, record: bytes) -> None:
        (due := self._due).append((name, record))
        async with self._turn:
            if due is self._due:
                await asyncio.get_running_loop().run_in_executor(None, self._commit, "FULL")

    def _commit(self, durability: str) -> None:
        due, self._due = self._due, []
        self._db.execute(f"PRAGMA synchronous = {durability}")
        rows = ", ".join(["(?, ?)"] * len(due))
        self._db.execute(f"REPLACE INTO jobs VALUES {rows}", [it for row in due for it in row])


async def open_ledger(store: Store, callers: int = 1) -> Ledger:
    if store.kind == MEMORY:
        return InMemory()
    on_postgres = OnPostgres if callers == 1 else OnPostgresInBatches
    kinds: dict[str, Any] = {REDIS: OnRedis, POSTGRES: on_postgres, SQLITE: OnSqlite}
    return cast(Ledger, await kinds[store.kind].open(store))
