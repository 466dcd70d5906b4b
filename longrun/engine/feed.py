"""An answer that grows, as the process that makes it holds it."""

import threading

from msgspec import Struct
from msgspec.structs import replace

from longrun.core.outcome import PIECE_BYTES, Answer, Body
from longrun.runtime.base import Runtime, Signal
from longrun.runtime.spool import FileBody

_MOST_AT_ONCE = PIECE_BYTES // 4  # What a reader that has stalled holds on to.


class Feed:
    """Its newest bytes are in memory, and the rest in a file. Any thread may read it."""

    def __init__(self, head: Answer) -> None:
        self.head = head
        self.size = 0
        self._lock = threading.Lock()
        self._file: FileBody | None = None
        self._filed = 0
        self._is_filing = False
        self._newest = bytearray()
        self._change: Signal | None = None

    def add(self, piece: bytes) -> bool:
        """Say whether that woke a reader."""
        with self._lock:
            self._newest += piece
            self.size += len(piece)
            change, self._change = self._change, None
        if change is None:
            return False
        change.set()
        return True

    def next_change(self) -> Signal:
        with self._lock:
            self._change = self._change or Signal()
            return self._change

    async def make_room(self, runtime: Runtime) -> None:
        if len(self._newest) > PIECE_BYTES and not self._is_filing:
            self._is_filing = True
            await runtime.call(self._file_away)

    async def read(self, runtime: Runtime, start: int, stop: int | None = None) -> bytes:
        span = slice(start, start + _MOST_AT_ONCE if stop is None else stop)
        return self[span] if start >= self._filed else await runtime.call(self.__getitem__, span)

    def answer(self, last: bytes = b"") -> Answer:
        """What it holds now. No reader of the feed sees `last`, so the end can be stored first."""
        size = self.size
        body: Body = _Ended(self, size, last)
        return replace(self.head, body=self[0:size] + last if len(body) <= PIECE_BYTES else body)

    def __getitem__(self, span: slice, /) -> bytes:
        with self._lock:
            start, stop, _ = span.indices(self.size)
            filed = self._filed
            newest = bytes(self._newest[max(0, start - filed) : max(0, stop - filed)])
        if self._file is None or start >= min(stop, filed):
            return newest
        return self._file[start : min(stop, filed)] + newest

    def _file_away(self) -> None:
        try:
            with self._lock:
                piece = bytes(self._newest)
            if self._file is None:
                self._file = FileBody()
            self._file.extend([piece])
            with self._lock:
                del self._newest[: len(piece)]
                self._filed += len(piece)
        finally:
            self._is_filing = False


class _Ended(Struct, frozen=True):
    _feed: Feed
    _size: int
    _last: bytes

    def __len__(self) -> int:
        return self._size + len(self._last)

    def __getitem__(self, span: slice, /) -> bytes:
        start, stop, _ = span.indices(len(self))
        size = self._size
        last = self._last[max(0, start - size) : max(0, stop - size)]
        return self._feed[start : min(stop, size)] + last
