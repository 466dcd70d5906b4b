"""An app that belongs to no framework. A stack turns requests into `Call`s for it."""

import json
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

import anyio

from longrun import progress
from tests.support.processes import eventually

JSON = ("Content-Type", "application/json")


@dataclass
class Call:
    """A request as the handler sees it."""

    method: str
    path: str
    headers: dict[str, str]  # By lower-case name.
    body: bytes
    is_async: bool  # Whether the handler runs on an event loop.

    async def pause(self):
        if self.is_async:
            await anyio.sleep(0.003)
        else:
            time.sleep(0.003)

    async def until(self, event, *, shield=False):
        """Wait for a `threading.Event`; with `shield`, even if the handler is cancelled."""
        if not self.is_async:
            assert event.wait(60)
            return
        with anyio.CancelScope(shield=shield):
            while not event.is_set():
                await self.pause()


@dataclass
class Reply:
    """A handler's answer. A body that is not `bytes` is streamed, and may raise midway."""

    status: int = 200
    body: bytes | Iterable[bytes] = b"{}"
    headers: list[tuple[str, str]] = field(default_factory=lambda: [JSON])

    @classmethod
    def json(cls, status, **fields):
        return cls(status, json.dumps(fields).encode())


class App:
    """Answers every path with `{"run": n}`, until a test sets `reply` or `handler`."""

    def __init__(self):
        self.calls = []
        self.reply = None
        self.handler = self._wait_and_reply
        self.gate = threading.Event()
        self.gate.set()

    @property
    def runs(self):
        return len(self.calls)

    def hold(self):
        """Keep handlers running until `release`."""
        self.gate.clear()

    def release(self):
        self.gate.set()

    def await_runs(self, count):
        eventually(lambda: self.runs >= count, every=0.002)

    async def handle(self, call):
        if call.path == "/ping":  # Never held and never counted.
            return Reply()
        self.calls.append(call)
        return await self.handler(call)

    async def _wait_and_reply(self, call):
        number = next(at for at, it in enumerate(self.calls, 1) if it is call)
        if not self.gate.is_set():
            progress()  # A sign of life, so that a 202 need not sit out its grace.
            await call.until(self.gate)
        return self.reply or Reply.json(200, run=number)


def run_sync(handling):
    """The result of `App.handle` for a call that is not async."""
    try:
        handling.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("a sync handler awaited something")
