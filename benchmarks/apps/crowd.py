"""A day of jobs of many accounts, written straight into a store: by its steps it takes too long."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from hashlib import blake2s
from itertools import islice
from typing import Any, NamedTuple

from msgspec import msgpack

from benchmarks.harness import POSTGRES, REDIS, SQLITE, Store
from longrun.core.origin import origin_of
from longrun.stores import Answer, Claim, State, Terms
from longrun.stores.answers import pack_answer

DAY = 86400
KINDS = [f"kind-{number}" for number in range(20)]
_KEEP = DAY / 2 + 3600  # So half are kept, and none expires while it is measured.
_ANSWER = pack_answer(Answer(200, [(b"content-type", b"application/json")], b"{}"))
_ORIGIN = origin_of("web-7f9c6d:4211", "POST", "ann", "/api/v1/leads/export")
_BATCH = 5000


class Past(NamedTuple):
    claim: Claim
    state: State
    started_at: float

    @property
    def is_kept(self) -> bool:
        return self.state is not State.EXPIRED

    @property
    def ended_at(self) -> float:
        return self.started_at + 1

    @property
    def due_at(self) -> float:
        return self.ended_at + self.claim.keep + (0 if self.is_kept else self.claim.remember)


def claim_of(number: int, accounts: int, is_kept: bool = True) -> Claim:
    noise = blake2s(b"%d" % number).hexdigest()
    return Claim(
        noise[:32], f"account-{number % accounts}", KINDS[number % 59 % len(KINDS)], "POST /export",
        noise[32:], f"order-{noise[16:48]}", noise[:32], noise, noise[32:], False,
        _KEEP if is_kept else 3600.0, float(DAY), 0.0, False, _ORIGIN if is_kept else "",
    )  # fmt: skip


def _history(jobs: int, accounts: int) -> Iterator[Past]:
    began = time.time() - DAY - 60
    for number in range(jobs):
        is_kept = number >= jobs / 2
        state = State.FAILED if number % 47 == 0 else State.COMPLETED
        claim = claim_of(number, accounts, is_kept)
        yield Past(claim, state if is_kept else State.EXPIRED, began + DAY * number / jobs)


async def fill(store: Store, jobs: int, accounts: int) -> None:
    """The store must have been opened once."""
    load = {SQLITE: _into_sqlite, REDIS: _into_redis, POSTGRES: _into_postgres}[store.kind]
    await load(store, _history(jobs, accounts))


def _columns(job: Past) -> dict[str, Any]:
    """Those that both databases have."""
    it = job.claim
    return {
        "id": it.id, "kind": it.kind, "route": it.route, "key": it.key, "keep": it.keep,
        "fingerprint": it.fingerprint, "sameness": it.sameness, "twin": it.twin,
        "remember": it.remember, "cancellable": False, "state": job.state.value,
        "started_at": job.started_at, "ended_at": job.ended_at, "due_at": job.due_at,
        "used": int(job.started_at * 1000) if job.is_kept else None,
    }  # fmt: skip


async def _into_sqlite(store: Store, history: Iterator[Past]) -> None:
    rows = (
        _columns(it)
        | {"owner": f"longrun\n{it.claim.account}", "credential": it.claim.owner}
        | {"origin": it.claim.origin, "lease_from": 0, "lease_until": 0}
        for it in history
    )
    names = list(first := next(rows))
    insert = f"INSERT INTO jobs ({','.join(names)}) VALUES (:{',:'.join(names)})"
    with closing(sqlite3.connect(store.path)) as db:
        db.execute("PRAGMA cache_size = -400000")
        with db:
            db.execute(insert, first)
            db.executemany(insert, rows)
            db.execute("INSERT INTO answers SELECT position, ? FROM jobs WHERE used", [_ANSWER])
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


async def _into_postgres(store: Store, history: Iterator[Past]) -> None:
    import psycopg

    from longrun.stores.postgres.wire import digest, escape, key_ref_of

    def row(job: Past) -> dict[str, Any]:
        it = job.claim
        return _columns(job) | {
            "ref": digest("longrun", it.id), "account": digest("longrun", it.account),
            "key_ref": key_ref_of("longrun", it.account, it.key), "namespace": "longrun",
            "account_name": it.account, "owner": it.owner, "origin": escape(it.origin),
            "alive_until": 0, "resume_within": 0, "has_on_end": False,
            "answer": _ANSWER if job.is_kept else None,
        }  # fmt: skip

    first = row(next(history))
    with psycopg.connect(store.url, autocommit=True) as db:
        with db.cursor().copy(f"COPY longrun.jobs ({','.join(first)}) FROM STDIN") as copy:
            copy.write_row(list(first.values()))
            for job in history:
                copy.write_row(list(row(job).values()))
        db.execute("VACUUM ANALYZE longrun.jobs")


async def _into_redis(store: Store, history: Iterator[Past]) -> None:
    import redis

    from longrun.runtime.loops import current_runtime
    from longrun.stores import open_store
    from longrun.stores.redis.records import record_of

    write = """for _, job in ipairs(cmsgpack.unpack(ARGV[1])) do
        local under, id, key, position, origin, record = unpack(job)
        redis.call('SET', under .. 'job:' .. id, cmsgpack.pack(record), 'EX', ARGV[2])
        redis.call('SET', under .. 'key:' .. key, id, 'EX', ARGV[2])
        if origin ~= '' then
            redis.call('SET', under .. 'answer:' .. id, ARGV[3], 'EX', ARGV[2])
            redis.call('SET', under .. 'origin:' .. id, origin, 'EX', ARGV[2])
            redis.call('ZADD', under .. 'listed', position, id)
        end
    end"""
    session = open_store(store.url).open(Terms())
    index = session.jobs.index  # type: ignore[attr-defined]
    with closing(session), redis.Redis.from_url(store.plain_url) as server:
        while batch := list(islice(history, _BATCH)):
            rows = []
            for job in batch:
                it, record = job.claim, record_of(job.claim)
                record.state = job.state if job.is_kept else State.COMPLETED
                record.started_at, record.ended_at = job.started_at, job.ended_at
                record.position = int(job.started_at * 1e6)
                under = f"longrun:1:{{{it.account}}}:"
                rows.append((under, it.id, it.key, record.position, it.origin, record))
                index.note_end(it, msgpack.encode(record), ())
            server.execute_command("EVAL", write, 0, msgpack.encode(rows), DAY, _ANSWER)
            await index.flush(current_runtime())
