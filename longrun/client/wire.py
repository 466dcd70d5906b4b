"""The few steps in which the blocking client differs from the async one."""

import math
import time
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from typing import Any

import anyio
import httpx2
from httpx2 import Request, Response


class BlockingWire:
    """Never suspends, so `run_blocking` can drive a call over it."""

    def __init__(self, **options: Any) -> None:
        self.http = httpx2.Client(**options)

    async def buffer(self, request: Request) -> None:
        request.read()

    async def send(self, request: Request, deadline: float) -> Response:
        return self.http.send(request, stream=True)

    async def read(self, response: Response, deadline: float) -> None:
        if deadline < math.inf and isinstance(response.stream, httpx2.SyncByteStream):
            response.stream = _CutOff(response.stream, deadline)
        try:
            response.read()
        finally:
            response.close()

    def pieces(self, response: Response) -> Any:
        return response.iter_bytes()

    async def next_piece(self, pieces: Iterator[bytes], deadline: float) -> bytes:
        if time.monotonic() > deadline:
            raise TimeoutError
        return next(pieces, b"")

    async def close(self, response: Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class AsyncWire:
    def __init__(self, **options: Any) -> None:
        self.http = httpx2.AsyncClient(**options)

    async def buffer(self, request: Request) -> None:
        if isinstance(request.stream, AsyncIterable):
            await request.aread()
        else:
            request.read()

    async def send(self, request: Request, deadline: float) -> Response:
        if deadline == math.inf:  # A cancel scope would be a tenth of a quick call.
            return await self.http.send(request, stream=True)
        with anyio.fail_after(deadline - time.monotonic()):
            return await self.http.send(request, stream=True)

    async def read(self, response: Response, deadline: float) -> None:
        try:
            if deadline == math.inf:
                await response.aread()
            else:
                with anyio.fail_after(deadline - time.monotonic()):
                    await response.aread()
        finally:
            await response.aclose()

    def pieces(self, response: Response) -> Any:
        return response.aiter_bytes()

    async def next_piece(self, pieces: AsyncIterator[bytes], deadline: float) -> bytes:
        if deadline == math.inf:
            return await anext(pieces, b"")
        with anyio.fail_after(deadline - time.monotonic()):
            return await anext(pieces, b"")

    async def close(self, response: Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)


class _CutOff(httpx2.SyncByteStream):
    """httpx2 times each read alone, so a body that trickles in would outlast any deadline."""

    def __init__(self, stream: httpx2.SyncByteStream, deadline: float) -> None:
        self._stream = stream
        self._deadline = deadline

    def __iter__(self) -> Iterator[bytes]:
        for piece in self._stream:
            yield piece
            if time.monotonic() > self._deadline:
                raise TimeoutError

    def close(self) -> None:
        self._stream.close()
