"""Clients. They speak HTTP by hand, so that the processor is left to the workers."""

import asyncio
import json
import re
import time
from typing import NamedTuple

from tests.chaos.rules import ACCOUNTS
from tests.processes.deployment import LEASE

_REPEATS = 0.4
_HANG_UPS = 0.005
# Most jobs are quick. Some outlast the wait, and a few outlast a drain and a lease.
_WEIGHT_OF_SECONDS = {0: 700, 0.005: 200, 0.03: 90, 0.3: 7, 2 * LEASE: 3}
_LENGTH = re.compile(rb"(?i)\ncontent-length: (\d+)")
_JOB_ID = re.compile(rb"(?i)\nx-job-id: (\w+)")


class Order(NamedTuple):
    key: str
    account: str
    seconds: float


class Exchange(NamedTuple):
    """A request that was sent, and what came of it."""

    key: str
    outcome: str  # "answer", "running", the code of an error, or "no_reply".
    job_id: str | None
    body: bytes | None  # Of an answer.
    sent: float
    received: float


class Orders:
    """New keys, repeats of the latest so that they race, and repeats of old ones."""

    def __init__(self, random):
        self._random = random
        self.made = []

    def next(self):
        """An order, and whether its client is to hang up on it."""
        random = self._random
        if self.made and random.random() < _REPEATS:
            reach = random.choice([min(8, len(self.made)), len(self.made)])
            order = self.made[-random.randint(1, reach)]
        else:
            (seconds,) = random.choices(list(_WEIGHT_OF_SECONDS), _WEIGHT_OF_SECONDS.values())
            order = Order(f"key-{len(self.made):08}", random.choice(ACCOUNTS), seconds)
            self.made.append(order)
        return order, random.random() < _HANG_UPS


class Client:
    """One kept-alive connection to whichever worker is in a seat."""

    def __init__(self, workers, seat):
        self._workers = workers
        self._seat = seat
        self._reader = self._writer = None

    async def connect(self):
        while self._writer is None:
            port = self._workers[self._seat].port
            try:
                self._reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
            except ConnectionError:
                await asyncio.sleep(0.05)

    async def send(self, order, hang_up=False):
        await self.connect()
        sent, reply = time.monotonic(), ("no_reply", None, None)
        self._writer.write(
            f"POST /work?seconds={order.seconds} HTTP/1.1\r\nHost: service.test\r\n"
            f"Authorization: Bearer {order.account}\r\nIdempotency-Key: {order.key}\r\n"
            "Content-Length: 0\r\n\r\n".encode()
        )
        if hang_up:
            self.close()
        else:
            try:
                reply = await self._read()
            except (ConnectionError, asyncio.IncompleteReadError):
                self.close()
        return Exchange(order.key, *reply, sent, time.monotonic())

    def close(self):
        if self._writer is not None:
            self._writer.close()
            self._writer = None

    async def _read(self):
        head = await self._reader.readuntil(b"\r\n\r\n")
        length, job_id, status = _LENGTH.search(head), _JOB_ID.search(head), int(head[9:12])
        job_id = job_id and job_id[1].decode()
        body = await self._reader.readexactly(int(length[1])) if length else b""
        if not length or b"connection: close" in head.lower():
            self.close()
        if status == 200:
            return "answer", job_id, body
        if status == 202:
            return "running", job_id, None
        return json.loads(body)["error"] if body[:1] == b"{" else f"http_{status}", job_id, None
