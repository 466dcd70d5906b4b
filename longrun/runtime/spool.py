"""Bodies that are too large to hold in memory."""

import threading
import weakref
from typing import IO

from longrun.core.outcome import PIECE_BYTES, Body
from longrun.runtime.base import Runtime


class FileBody:
    """A body in a nameless temporary file, which goes when its last reader lets go."""

    def __init__(self) -> None:
        import tempfile  # Slow to import, and most processes never see a large body.

        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        self._size = 0
        weakref.finalize(self, self._file.close).atexit = False

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice, /) -> bytes:
        start, stop, _ = span.indices(self._size)
        with self._lock:
            self._file.seek(start)
            return self._file.read(stop - start)

    def extend(self, pieces: list[bytes]) -> None:
        with self._lock:
            self._file.seek(self._size)
            self._file.writelines(pieces)
            self._size = self._file.tell()


class Spool:
    """Collects a body: in memory while it is small, and then in a file."""

    __slots__ = ("_file", "_held", "_pieces", "_runtime", "size")

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._pieces: list[bytes] = []
        self._held = 0
        self._file: FileBody | None = None
        self.size = 0

    async def write(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._held += len(piece)
        self.size += len(piece)
        if self._held > PIECE_BYTES:
            await self._runtime.call(self._flush)

    async def finish(self) -> Body:
        if self._file is None:
            return b"".join(self._pieces)
        await self._runtime.call(self._flush)
        return self._file

    def _flush(self) -> None:
        if self._file is None:
            self._file = FileBody()
        self._file.extend(self._pieces)
        self._pieces, self._held = [], 0


async def read_piece(runtime: Runtime, body: Body, offset: int) -> bytes:
    span = slice(offset, offset + PIECE_BYTES)
    return body[span] if isinstance(body, bytes) else await runtime.call(body.__getitem__, span)
