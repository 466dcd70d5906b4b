"""Makes events of a stream's bytes, and knows where to go on when its connection is lost."""

import json
from dataclasses import dataclass, field
from typing import Any

from longrun.http.event_blocks import Splitter, id_of, is_event, values_of
from longrun.http.event_ids import place_of


@dataclass(frozen=True, slots=True)
class Event:
    """A server-sent event, or one line of JSON.

    Attributes:
        raw: As it was sent, after whatever else came since the event before.
    """

    data: str
    event: str = "message"
    id: str = ""
    raw: bytes = field(default=b"", repr=False, compare=False)

    def json(self) -> Any:
        return json.loads(self.data)


class EventReader:
    def __init__(self, last_id: bytes = b"") -> None:
        self.has_broken = False
        self._splitter = Splitter()
        self._passed_over = b""
        self._count = self._to_skip = 0
        self._last_id = last_id
        # A server goes on after an id's first use, and a handler may use one again.
        self._first_uses = {last_id: 0}

    def headers_to_go_on(self) -> dict[bytes, bytes]:
        return {b"last-event-id": self._last_id} if self._last_id else {}

    def go_on(self, status: int) -> None:
        self._splitter = Splitter()
        self._to_skip = self._count - self._first_uses.get(self._last_id, self._count)

    def read(self, piece: bytes) -> list[Event]:
        events = []
        for block in filter(is_event, self._splitter.split(piece)):
            if self._to_skip:
                self._to_skip -= 1
                continue
            self._count += 1
            if event_id := id_of(block):
                self._last_id, place = event_id, place_of(event_id)
                if place is None:
                    self._first_uses.setdefault(event_id, self._count)
                elif place.offset is None:
                    self.has_broken = True
                    break
            raw = self._passed_over + b"".join(line for line in block if line != b":\n")
            data, names = values_of(block, b"data"), values_of(block, b"event")
            self._passed_over = b"" if data or names else raw
            if data or names:
                fields = (b"\n".join(data), (names and names[-1]) or b"message", self._last_id)
                text, name, last_id = (it.decode(errors="replace") for it in fields)
                events.append(Event(text, name, last_id, raw))
        return events

    def end(self) -> list[Event]:
        return []


class LineReader:
    has_broken = False

    def __init__(self) -> None:
        self._size = self._to_skip = 0
        self._unended: list[bytes] = []

    def headers_to_go_on(self) -> dict[bytes, bytes]:
        return {b"range": b"bytes=%d-" % self._size}

    def go_on(self, status: int) -> None:
        self._to_skip = 0 if status == 206 else self._size

    def read(self, piece: bytes) -> list[Event]:
        piece, self._to_skip = piece[self._to_skip :], max(0, self._to_skip - len(piece))
        self._size += len(piece)
        *lines, unended = piece.split(b"\n")
        events = []
        for line in lines:
            self._unended.append(line + b"\n")
            events += self.end()
        self._unended.append(unended)
        return events

    def end(self) -> list[Event]:
        raw = b"".join(self._unended)
        if not raw.strip():
            return []
        self._unended = []
        return [Event(raw.strip().decode(errors="replace"), raw=raw)]
