"""Workers in this process, whose handler sends what a test tells it and whose readers can pause."""

import io
import queue
import threading
from contextlib import closing, contextmanager
from wsgiref.util import setup_testing_defaults

import anyio
from anyio.from_thread import start_blocking_portal

from longrun import asgi, wsgi
from longrun.core.errors import StreamCut
from tests.http.harness import ALICE, Response
from tests.streams.reading import parse
from tests.support.processes import eventually

SSE, NDJSON = "text/event-stream", "application/x-ndjson"


class Script:
    """A handler's pieces: bytes, an exception to raise, or `None` to end."""

    def __init__(self):
        self.runs = 0
        self.status = 200
        self.headers = [("content-type", f"{SSE}; charset=utf-8")]
        self.may_begin = threading.Event()
        self.may_begin.set()
        self.pieces = queue.Queue()

    def send(self, *pieces):
        for piece in pieces:
            self.pieces.put(piece)

    def as_wsgi(self, environ, start_response):
        self.runs += 1
        assert self.may_begin.wait(60)
        start_response(f"{self.status} Fine", list(self.headers))
        return map(_or_raise, iter(self.pieces.get, None))

    async def as_asgi(self, scope, receive, send):
        self.runs += 1
        while not self.may_begin.is_set():
            await anyio.sleep(0.002)
        headers = [(name.encode(), value.encode()) for name, value in self.headers]
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        while True:
            while self.pieces.empty():
                await anyio.sleep(0.002)
            piece = _or_raise(self.pieces.get())
            message = {"body": piece or b"", "more_body": piece is not None}
            await send({"type": "http.response.body", **message})
            if piece is None:
                return


def _or_raise(piece):
    if isinstance(piece, Exception):
        raise piece
    return piece


class Reading(Response):
    """A response that fills as it comes."""

    def __init__(self):
        super().__init__(None, [], b"")
        self.ending = None  # "whole", "cut" or an exception.
        self.is_stalled = self.has_left = False

    @property
    def data(self):
        return [it.data for it in parse(self.body)]

    def until(self, check):
        eventually(lambda: check(self), every=0.002)
        return self

    def begun(self):
        return self.until(lambda _: self.status)

    def events(self, count):
        return parse(self.until(lambda _: len(self.data) >= count).body)

    def ended(self, ending="whole"):
        assert self.until(lambda _: self.ending).ending == ending
        return self

    @contextmanager
    def filling(self):
        try:
            yield
            self.ending = "whole"
        except StreamCut:
            self.ending = "cut"
        except Exception as error:
            self.ending = error


class Worker:
    def __init__(self, longrun, call):
        self.longrun = longrun
        self._call = call

    def open(self, target="POST /chat", *, token=ALICE, key=None, after=None, native=(), **others):
        stalls = others.pop("stalls", False)  # From its first bytes on.
        headers = {"authorization": f"Bearer {token}", "idempotency-key": key, **others}
        headers = {name: it for name, it in (headers | {"last-event-id": after}).items() if it}
        reading = Reading()
        reading.is_stalled = stalls
        self._call(reading, *target.split(), headers, dict(native))
        return reading

    def poll(self, job_id, **options):
        return self.open(f"GET /jobs/{job_id}", **options)


@contextmanager
def on_wsgi(script, longrun):
    served = wsgi.LongrunMiddleware(script.as_wsgi, longrun)

    def call(reading, method, path, headers, native):
        environ = {f"HTTP_{name.upper().replace('-', '_')}": it for name, it in headers.items()}
        environ |= {"REQUEST_METHOD": method, "PATH_INFO": path, "wsgi.input": io.BytesIO()}
        environ |= {"wsgi.multithread": True, **native}
        setup_testing_defaults(environ)

        def start_response(status, headers):
            reading.headers, reading.status = headers, int(status[:3])

        with reading.filling():
            body = served(environ, start_response)
            with closing(body if hasattr(body, "close") else io.BytesIO()):
                for piece in body:
                    if reading.has_left:
                        break
                    reading.body += piece
                    eventually(lambda: not (reading.is_stalled and reading.body), 60)

    try:
        yield Worker(
            longrun, lambda *args: threading.Thread(target=call, args=args, daemon=True).start()
        )
    finally:
        longrun.close()


@contextmanager
def on_asgi(backend, script, longrun):
    served = asgi.LongrunMiddleware(script.as_asgi, longrun)

    async def call(reading, method, path, headers, native):
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        scope = {"type": "http", "method": method, "path": path, "headers": pairs}
        unread = [{"type": "http.request"}]

        async def receive():
            while not (unread or reading.has_left):
                await anyio.sleep(0.005)
            return unread.pop() if unread else {"type": "http.disconnect"}

        async def send(message):
            if message["type"] == "http.response.start":
                reading.headers = [(name.decode(), it.decode()) for name, it in message["headers"]]
                reading.status = message["status"]
            elif not reading.has_left:
                reading.body += message["body"]
            while reading.is_stalled:
                await anyio.sleep(0.005)

        with reading.filling():
            await served(scope, receive, send)

    with start_blocking_portal(backend) as portal:
        try:
            yield Worker(longrun, lambda *args: portal.start_task_soon(call, *args))
        finally:
            portal.call(longrun.aclose)
            portal.call(portal.stop, True)
