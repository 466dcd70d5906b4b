"""One smooth token bucket for each key on each store, and a request that draws from it.

They leave out timeouts, outages, other rates and costs, and the sweep of buckets that are full.
"""

import socket
import sqlite3
import threading
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import cache, partial
from typing import Any
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import asyncpg
import hiredis
import psycopg
from starlette.types import ASGIApp, Receive, Scope, Send

from benchmarks.apps.calling import TOKEN
from benchmarks.apps.workload import PERIOD, QUOTA
from benchmarks.floors.ledgers import OnRedis
from benchmarks.harness import MEMORY, POSTGRES, REDIS, SQLITE, Store

# From a key to the tokens that then remain. A refusal gives a negative number, or nothing.
Draw = Callable[[str], Any]

_SIZE, _PER_SECOND = float(QUOTA), QUOTA / PERIOD.total_seconds()
_CALLERS = {f"Bearer {TOKEN}": "acme"}
_SCRIPT = f"""
local time, stored, left = redis.call('TIME'), redis.call('GET', KEYS[1]), {_SIZE}
local now = time[1] + time[2] / 1000000
if stored then
  local before, since = struct.unpack('<dd', stored)
  left = math.min(left, before + (now - since) * {_PER_SECOND})
end
if left < 1 then return -1 end
redis.call('SET', KEYS[1], struct.pack('<dd', left - 1, now), 'EX', '{PERIOD.days * 86400}')
return left - 1
"""
_TABLE = "CREATE TABLE buckets (name text PRIMARY KEY, tokens float8, since float8)"
_REFILLED = f"buckets.tokens + (excluded.since - buckets.since) * {_PER_SECOND}"
_UPSERT = f"""INSERT INTO buckets VALUES ({{name}}, {_SIZE - 1}, {{now}}) ON CONFLICT (name)
    DO UPDATE SET tokens = {{least}}({_SIZE}, {_REFILLED}) - 1, since = excluded.since
    WHERE {_REFILLED} >= 1 RETURNING tokens"""
_POSTGRES_SET_UP = f"SET synchronous_commit = off; {_TABLE}"
_POSTGRES_UPSERT = _UPSERT.format(name="$1", now="date_part('epoch', now())", least="least")


def _in_memory(_: Store) -> Draw:
    buckets: dict[str, tuple[float, float]] = {}
    lock, full = threading.Lock(), (_SIZE, 0.0)

    def draw(key: str) -> float:
        lock.acquire()
        left, since = buckets.get(key, full)
        now = time.time()
        left += (now - since) * _PER_SECOND
        left = (left if left < _SIZE else _SIZE) - 1.0
        if left >= 0.0:
            buckets[key] = left, now
        lock.release()
        return left

    return draw


def _on_sqlite(store: Store) -> Draw:
    """`RETURNING` keeps the write lock while Python takes the row, which longrun may not do."""
    db = sqlite3.connect(store.path, isolation_level=None).cursor()
    db.executescript(f"PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; {_TABLE} WITHOUT ROWID")
    upsert = _UPSERT.format(name="?", now="?", least="min")
    return lambda key: db.execute(upsert, (key, time.time())).fetchall()[0][0]


def _on_postgres(store: Store) -> Draw:
    db = psycopg.connect(store.plain_url, autocommit=True)
    db.execute(_POSTGRES_SET_UP)
    db.pgconn.prepare(b"draw", _POSTGRES_UPSERT.encode())
    return lambda key: float(db.pgconn.exec_prepared(b"draw", [key.encode()]).get_value(0, 0) or -1)


def _on_redis(store: Store) -> Draw:
    url, reader = urlsplit(store.plain_url), hiredis.Reader()
    sock = socket.create_connection(("127.0.0.1", url.port))

    def ask(*command: str | bytes | int) -> Any:
        sock.send(hiredis.pack_command(command))
        reader.feed(sock.recv(1024))
        return reader.gets()

    ask("SELECT", url.path[1:])
    script = ask("SCRIPT", "LOAD", _SCRIPT)
    return lambda key: ask("EVALSHA", script, 1, key)


def open_buckets(store: Store) -> Draw:
    kinds = {MEMORY: _in_memory, SQLITE: _on_sqlite, POSTGRES: _on_postgres, REDIS: _on_redis}
    return kinds[store.kind](store)


async def _asking(store: Store) -> Callable[[str], Awaitable[Any]]:
    if store.kind == REDIS:
        redis = await OnRedis.open(store)
        return partial(redis.ask, "EVALSHA", await redis.ask("SCRIPT", "LOAD", _SCRIPT), 1)
    db = await asyncpg.connect(store.plain_url)
    await db.execute(_POSTGRES_SET_UP)
    return partial(db.fetchval, _POSTGRES_UPSERT)


@cache
def _hour(hours: int) -> str:
    return time.strftime("%Y-%m-%dT%H", time.gmtime(hours * 3600))


_IN_AN_HOUR = [f":{second // 60:02}:{second % 60:02}Z" for second in range(3600)]


def _figures(left: float) -> tuple[str, str]:
    assert left >= 0
    full_at = int(time.time() + (_SIZE - left) / _PER_SECOND) + 1
    return str(int(left)), _hour(full_at // 3600) + _IN_AN_HOUR[full_at % 3600]


async def limited_asgi(app: ASGIApp, store: Store) -> ASGIApp:
    """It limits every path, and looks for no other origin and no figures of the app's own."""
    callers = {sent.encode(): caller for sent, caller in _CALLERS.items()}
    limit, draw = (b"x-ratelimit-limit", b"%d" % QUOTA), _in_memory(store)
    ask = None if store.kind == MEMORY else await _asking(store)

    async def limited(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        key = callers[dict(scope["headers"])[b"authorization"]]
        left, reset = _figures(await ask(key) if ask else draw(key))

        def send_amended(message):
            if message["type"] == "http.response.start":
                message["headers"] = [
                    *message["headers"],
                    limit,
                    (b"x-ratelimit-remaining", left.encode()),
                    (b"x-ratelimit-reset", reset.encode()),
                ]
            return send(message)

        return await app(scope, receive, send_amended)

    return limited


def limited_wsgi(app: WSGIApplication, store: Store) -> WSGIApplication:
    limit, draw = ("x-ratelimit-limit", str(QUOTA)), open_buckets(store)

    def limited(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        left, reset = _figures(draw(_CALLERS[environ["HTTP_AUTHORIZATION"]]))

        def start_amended(status, headers, exc_info=None):
            figures = [limit, ("x-ratelimit-remaining", left), ("x-ratelimit-reset", reset)]
            return start_response(status, headers + figures, exc_info)

        return app(environ, start_amended)

    return limited
