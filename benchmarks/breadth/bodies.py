"""Requests and answers from 100 bytes to 200 MiB."""

import random
from functools import partial

from benchmarks.apps.calling import json_of, keyed
from benchmarks.apps.desk import ADAPTERS, answer_of, open_desk
from benchmarks.harness import LINEAR, MEMORY, STORES, Trial, scaling
from longrun import Route

_ROUNDS = {(100, 1000): 5, (100 << 10, 1000 << 10): 5, (20 << 20, 200 << 20): 1}
_open_desk = partial(open_desk, routes=[Route("POST /files")], max_request_bytes=256 << 20)


def _body(form: str, size: int) -> tuple[bytes, str]:
    if form == "JSON":
        return json_of(size), "application/json"
    if form == "binary":
        return random.Random(0).randbytes(size), "application/octet-stream"
    head = b'--b0undary\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n'
    tail = b"\r\n--b0undary--\r\n"
    content, _ = _body("binary", size - len(head) - len(tail))
    return head + content + tail, "multipart/form-data; boundary=b0undary"


async def uploads(form: str, adapter: str, trial: Trial, size: int) -> None:
    desk, (body, media_type) = await _open_desk(trial.store, adapter), _body(form, size)
    typed = {"content-type": media_type}
    await trial.time(lambda it: desk.expect(200, "POST", "/files", keyed(it) | typed, body))
    await desk.expect(409, "POST", "/files", keyed(0) | typed, b"another body")


async def downloads(adapter: str, trial: Trial, size: int) -> None:
    desk = await _open_desk(trial.store, adapter)

    async def store_and_poll(_: int) -> None:
        first = await desk.expect(200, "POST", "/files", answer_of(size))
        assert first.size == (await desk.poll(first)).size == size

    await trial.time(store_and_poll)


# No store sees a request's body, and none looks into an answer's.
_SIDES = [
    (f"{it} request body", MEMORY, partial(uploads, it)) for it in ("JSON", "multipart", "binary")
] + [("answer body, stored and polled", store, partial(downloads)) for store in STORES]

ROWS = [
    scaling(f"{adapter} {work}", store, partial(side, adapter), sizes, "bytes", LINEAR, rounds)
    for work, store, side in _SIDES
    for adapter in ADAPTERS
    for sizes, rounds in _ROUNDS.items()
]
