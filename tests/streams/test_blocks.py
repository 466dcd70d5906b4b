"""Finding events in pieces that are cut anywhere, against the standard's own algorithm."""

import re
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from longrun.client.events import EventReader, LineReader
from longrun.http.event_blocks import Splitter
from longrun.http.event_ids import Labeller, error_event, place_of
from tests.streams.reading import parse

JOB = "0123456789abcdef" * 2
LINES = st.sampled_from(
    [
        *[
            "",
            "",
            "",
            ":",
            ": note",
            "data",
            "data:",
            "data: é😀",
            "data:  id: 1",
            "data: \u2028\x0b\x85",
        ],
        *["event: done", "retry: 5", "id: 1", "id:2", "id", "id: \0", "idle: 3", "data: id"],
    ]
)
ENDINGS = st.sampled_from([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r"]])


@st.composite
def cut_streams(draw):
    endings = st.sampled_from(draw(ENDINGS))
    lines = draw(st.lists(st.tuples(LINES, endings), max_size=30))
    text = draw(st.sampled_from(["", "\ufeff"])) + "".join(map("".join, lines)) + draw(LINES)
    whole = text.encode()
    cuts = draw(st.lists(st.integers(0, len(whole))) | st.just(range(len(whole))))
    return whole, [whole[a:b] for a, b in pairwise([0, *sorted(cuts), len(whole)])]


def without_ids(events):
    return [(it.event, it.data) for it in events]


@given(cut_streams())
def test_blocks_are_the_same_wherever_the_cuts_are(stream):
    whole, pieces = stream
    splitter = Splitter()
    found = [[it.rstrip(b"\r\n") for it in block] for p in pieces for block in splitter.split(p)]
    lines = re.split(rb"\r\n|\r|\n", whole.removeprefix(b"\xef\xbb\xbf"))[:-1]
    while lines and lines[-1]:
        lines.pop()
    assert [line for block in found for line in block] == lines
    assert all(block.index(b"") == len(block) - 1 for block in found)


@given(cut_streams(), st.booleans())
def test_each_event_leaves_with_its_last_byte_and_an_id_that_leads_past_it(stream, names_all):
    whole, pieces = stream
    labeller = Labeller(JOB, names_all=names_all)
    sent, come = labeller.opening(), b""
    for piece in pieces:
        sent, come = sent + labeller.label(piece), come + piece
        assert without_ids(parse(sent)) == without_ids(parse(come))
    events = parse(sent)
    for at, (event, original) in enumerate(zip(events, parse(whole), strict=True), 1):
        if place := place_of(event.id.encode()):
            assert place.job_id == JOB and parse(sent[place.offset :]) == events[at:]
        else:
            assert not names_all and event.id == original.id != ""
    assert parse(sent + b":\n" + error_event(JOB, b"{}"))[-1][:2] == ("error", "{}")


@given(cut_streams())
def test_the_client_reads_what_a_browser_does(stream):
    whole, pieces = stream
    reader = EventReader()
    events = [event for piece in pieces for event in reader.read(piece)]
    assert without_ids(it for it in events if b"data" in it.raw and it.data) == without_ids(
        it for it in parse(whole) if it.data
    )


@given(st.lists(st.sampled_from(['{"é": 1}', "", "[]\r"])), st.data())
def test_lines_come_once_whether_or_not_a_reconnect_starts_over(lines, data):
    whole, reader = "\n".join(lines).encode(), LineReader()
    cut, status = data.draw(st.integers(0, len(whole))), data.draw(st.sampled_from([200, 206]))
    events = reader.read(whole[:cut])
    reader.go_on(status)
    for byte in whole[cut if status == 206 else 0 :]:
        events += reader.read(bytes([byte]))
    assert [it.data for it in events + reader.end()] == [it.strip() for it in lines if it]


@given(st.data())
def test_an_id_with_one_character_changed_is_not_longruns(data):
    event_id = Labeller(JOB, names_all=True).opening()[4:-2]
    at = data.draw(st.integers(0, len(event_id) - 1))
    other = data.draw(st.sampled_from(b"0123456789abcdef-").filter(lambda it: it != event_id[at]))
    assert place_of(event_id)
    assert place_of(event_id[:at] + bytes([other]) + event_id[at + 1 :]) is None
