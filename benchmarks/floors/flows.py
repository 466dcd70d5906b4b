"""A keyed request and a function's call, as jobs that outlive whoever started them."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from hashlib import sha256

import msgspec
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from benchmarks.apps.calling import TOKEN
from benchmarks.floors.ledgers import Ledger, open_ledger
from benchmarks.harness import Store

_ACCOUNTS = {f"Bearer {TOKEN}".encode(): "acme"}
_is_key = re.compile(rb"[!-~]{1,255}").fullmatch
_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode
# Numbers stay as they were sent: a float would round them, and to respell them costs more.
_parse = msgspec.json.Decoder(float_hook=msgspec.Raw).decode
_in_order = msgspec.json.Encoder(order="sorted").encode


async def _outliving(work: Awaitable[None]) -> None:
    task = asyncio.ensure_future(work)
    await asyncio.sleep(0)  # Quicker than a callback, for work that ends at once.
    if not task.done():
        await task


class KeyedRequests:
    """It sets no deadline, and looks at no header of a tenant, cookie or preference."""

    ledger: Ledger

    def __init__(self, app: ASGIApp, store: Store) -> None:
        self._app, self._store = app, store

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            self.ledger = await open_ledger(self._store)
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        account, key = _ACCOUNTS[headers[b"authorization"]], headers[b"idempotency-key"]
        assert _is_key(key)
        pieces = [(message := await receive())["body"]]
        while message.get("more_body"):
            pieces.append((message := await receive())["body"])
        name, body = f"{account} {key.decode()}", b"".join(pieces)
        place = (scope["method"], headers[b"host"], scope["path"], scope["query_string"])
        digest = sha256(_pack((place, _in_order(_parse(body))))).digest()

        if record := await self.ledger.claim(name, digest):
            assert record.startswith(digest)
            start, *rest = _unpack(record[len(digest) :])
            start["headers"].append((b"idempotent-replayed", b"true"))
            answer = [start, *rest]
        else:
            await _outliving(self._run(name, digest, dict(scope), body, answer := []))
        for message in answer:
            await send(message)
        return None

    async def _run(
        self, name: str, digest: bytes, scope: Scope, body: bytes, answer: list[Message]
    ) -> None:
        async def receive():
            return {"type": "http.request", "body": body}

        async def send(message):
            answer.append(message)

        await self._app(scope, receive, send)
        answer[0]["headers"].append((b"x-job-id", os.urandom(16).hex().encode()))
        await self.ledger.finish(name, digest + _pack(answer))


async def run_job(ledger: Ledger, function: Callable[[int], Awaitable[int]], number: int) -> object:
    """The result passes through JSON, as it must for any other reader."""
    name, stored = os.urandom(16).hex(), []

    async def job():
        stored.append(msgspec.json.encode(await function(number)))
        await ledger.finish(name, stored[0])

    await ledger.claim(name, b"")
    await _outliving(job())
    return msgspec.json.decode(stored[0])
