"""The ids that longrun gives to events. Each says where in which job's answer it stands."""

import re
from typing import NamedTuple
from zlib import crc32

from longrun.http.event_blocks import Splitter, id_of, is_event, values_of

_OWN_ID = re.compile(rb"(([0-9a-f]{32})-([0-9]{1,18}|end))-([0-9a-f]{8})")


class Place(NamedTuple):
    job_id: str
    offset: int | None  # Of what follows the event. `None` after a broken stream's last.


def place_of(event_id: bytes) -> Place | None:
    """`None` unless longrun gave the id. Its checksum tells that even before the store can."""
    parts = _OWN_ID.fullmatch(event_id)
    if not parts or crc32(parts[1]) != int(parts[4], 16):
        return None
    offset = None if parts[3] == b"end" else int(parts[3]) + len(_ending(parts[1]))
    return Place(parts[2].decode(), offset)


def error_event(job_id: str, json: bytes) -> bytes:
    return b"event: error\ndata: %b\n%b" % (json, _ending(b"%b-end" % job_id.encode()))


class Labeller:
    """Turns a handler's pieces into whole events with ids.

    Args:
        names_all: Replace the handler's ids too, since nothing else leads a reader back to the job.
    """

    def __init__(self, job_id: str, *, names_all: bool) -> None:
        self.splitter = Splitter()
        self._place = job_id.encode() + b"-%d"
        self._names_all = names_all
        self._offset = 0

    def opening(self) -> bytes:
        """So that a reader who is cut off before the first event has an id to come back with."""
        block = _ending(self._place % 0) if self._names_all else b""
        self._offset = len(block)
        return block

    def label(self, piece: bytes) -> bytes:
        labelled = []
        for block in self.splitter.split(piece):
            text = b"".join(block[:-1])
            # Comments lose their blank line, of which some clients would make an event.
            if is_event(block):
                may_have_id = text.startswith(b"id") or b"\nid" in text or b"\rid" in text
                own_id = id_of(block) if may_have_id and not self._names_all else b""
                if own_id and not place_of(own_id):  # Another service's would name the wrong job.
                    text += block[-1]
                else:
                    if may_have_id:
                        text = b"".join(it for it in block[:-1] if not values_of([it], b"id"))
                    text += _ending(self._place % (self._offset + len(text)))
            self._offset += len(text)
            labelled.append(text)
        return b"".join(labelled)


def _ending(place: bytes) -> bytes:
    return b"id: %b-%08x\n\n" % (place, crc32(place))
