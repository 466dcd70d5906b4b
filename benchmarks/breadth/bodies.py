"""Requests and answers from 100 bytes to 200 MiB."""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.apps.desk import ADAPTERS, Desk, answer_of
from benchmarks.breadth.sizes import LINEAR, at_sizes
from benchmarks.harness.bench import MEMORY, STORES
from benchmarks.harness.calling import JSON, keyed
from benchmarks.harness.checks import require
from benchmarks.harness.results import FORMATS
from benchmarks.harness.timing import AsyncScript
from benchmarks.workload import service
from longrun import Route

_SIZES: dict[tuple[int, int], dict[str, Any]] = {
    (100, 1000): {},
    (100 << 10, 1000 << 10): {},
    (20 << 20, 200 << 20): {"rounds": 1, "quick_sizes": (10 << 20, 20 << 20)},
}


def _json(size: int) -> tuple[bytes, bytes]:
    row = b'{"name": "Zo\\u00eb", "id": 1042, "price": 19.90}'
    return b"[%s]" % b", ".join([row] * (size // (len(row) + 2))), JSON


def _binary(size: int) -> tuple[bytes, bytes]:
    return random.Random(0).randbytes(size), b"application/octet-stream"


def _multipart(size: int) -> tuple[bytes, bytes]:
    head = b'--b0undary\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n'
    tail = b"\r\n--b0undary--\r\n"
    content, _ = _binary(size - len(head) - len(tail))
    return head + content + tail, b"multipart/form-data; boundary=b0undary"


_BODIES = {"JSON": _json, "multipart": _multipart, "binary": _binary}


def _desk(store: str, adapter: str) -> Desk:
    return Desk(adapter, service(store, routes=[Route("POST /files")], max_request_bytes=256 << 20))


async def uploads(store: str, size: int, adapter: str, form: str) -> AsyncScript:
    desk, (body, media_type) = _desk(store, adapter), _BODIES[form](size)
    yield lambda number: desk.expect(200, "POST", "/files", keyed(number), body, media_type)
    await desk.expect(409, "POST", "/files", keyed(0), b"another body", media_type)


async def downloads(store: str, size: int, adapter: str) -> AsyncScript:
    desk = _desk(store, adapter)

    async def store_and_poll(_: int) -> None:
        first = await desk.expect(200, "POST", "/files", answer_of(size))
        require(first.size == (await desk.poll(first)).size == size, "the whole answer twice")

    yield store_and_poll


_SCRIPTS: list[tuple[str, str, Callable[..., AsyncScript]]] = [
    # No store sees a request's body, and none looks into an answer's.
    *((f"{form} request body", MEMORY, partial(uploads, form=form)) for form in _BODIES),
    *(("answer body, stored and polled", store, downloads) for store in STORES),
]

ROWS = [
    at_sizes(
        f"{adapter} {work}",
        store,
        partial(script, adapter=adapter),
        sizes,
        FORMATS["bytes"],
        LINEAR,
        **settings,
    )
    for work, store, script in _SCRIPTS
    for adapter in ADAPTERS
    for sizes, settings in _SIZES.items()
]
