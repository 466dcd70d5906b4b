"""Reads event streams as the HTML standard says, with none of longrun's code."""

import re
from typing import NamedTuple


class Seen(NamedTuple):
    event: str
    data: str
    id: str


def parse(body):
    return read(body)[0]


def read(body, last_id=""):
    """The events, and the `Last-Event-ID` that a browser would now send."""
    events, name, data, pending_id = [], "", [], last_id
    for line in re.split("\r\n|\r|\n", body.decode(errors="replace").removeprefix("\ufeff"))[:-1]:
        field, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if not line:
            last_id = pending_id
            if data:
                events.append(Seen(name or "message", "\n".join(data), last_id))
            name, data = "", []
        elif field == "data":
            data.append(value)
        elif field == "event":
            name = value
        elif field == "id" and "\0" not in value:
            pending_id = value
    return events, last_id
