"""What the views do. A test steers them through files, since they run in another process."""

import time
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import anyio

from longrun import Capacity, Kind, Limit, Longrun, Route, bearer_token, progress

TOKEN = "token-1"
BINARY_CHUNKS = [b"\xff\xfe\x00", b"", b"\x80" * 70_000, b"\xc3"]
LINKS = ['</a>; rel="next"', '</b>; rel="last"']
TEXT = "compressible " * 200
FILE = Path(__file__)
REQUEST_ID = ContextVar("request_id", default="none")


def policy():
    return Longrun(
        "memory://",
        identify=bearer_token({TOKEN: "acme"}),
        routes=[
            Route("/work/*", Kind("work", cancellable=True, max_running=500)),
            Route("/timed/*", Kind("timed", timeout=0.5)),
        ],
        limits=[
            Limit("1/hour", on="POST /limited/*"),
            Limit("100000/hour", on="/work/*"),
            Capacity(1, on="/pooled/*"),
        ],
    )


class Task:
    """One test's view of the work that it asked for, and the work's view of the test."""

    def __init__(self, path):
        self.path = str(path)
        self._gate = Path(f"{path}.open")
        self._log = Path(f"{path}.notes")

    @property
    def notes(self):
        return self._log.read_text().split() if self._log.exists() else []

    def note(self, word):
        with self._log.open("a") as log:
            log.write(f"{word}\n")

    def release(self):
        self._gate.touch()

    def block(self, *, deaf=False):
        with self._noting_outcome():
            if deaf:
                self.note("deaf")
            while not self._gate.exists():
                if not deaf:
                    progress()
                time.sleep(0.03)
        return "done"

    async def wait(self):
        with self._noting_outcome():
            while not self._gate.exists():
                await anyio.sleep(0.03)
        return "done"

    @contextmanager
    def _noting_outcome(self):
        self.note("started")
        try:
            progress()
            yield
        except BaseException:
            self.note("stopped")
            raise
        self.note("finished")

    def stream(self):
        yield b"first,"
        self.block()
        yield b"second"

    def broken_stream(self):
        yield b"first,"
        raise RuntimeError("the stream broke")

    def afterwards(self):
        self.block()
        raise ValueError(f"background work failed for {self.path}")

    def query(self, cursor):
        """Use a database and a context variable once the request that began the job is gone."""
        self.block()
        cursor.execute("SELECT 6 * 7")
        return f"{cursor.fetchone()[0]} {REQUEST_ID.get()}"


def asgi_request_ids(app):
    async def with_request_id(scope, receive, send):
        token = REQUEST_ID.set(dict(scope.get("headers", ())).get(b"x-request-id", b"").decode())
        try:
            await app(scope, receive, send)
        finally:
            REQUEST_ID.reset(token)

    return with_request_id


def wsgi_request_ids(app):
    def with_request_id(environ, start_response):
        token = REQUEST_ID.set(environ.get("HTTP_X_REQUEST_ID", ""))
        try:
            return app(environ, start_response)
        finally:
            REQUEST_ID.reset(token)

    return with_request_id
