"""Rare turns, in which a stream might lose an event, repeat one or pass for whole."""

import pytest

from longrun.core.outcome import PIECE_BYTES
from longrun.http.event_ids import Labeller, error_event
from longrun.stores import MemoryStore
from tests.http.harness import KEY, on_memory
from tests.streams.test_rules import A, B, C, error_of
from tests.support.processes import eventually

pytestmark = on_memory


def test_the_ids_of_another_longrun_service_are_replaced(here, there, script):
    first, upstream = here.open(key=KEY), "0" * 32
    script.send(Labeller(upstream, names_all=False).label(A), error_event(upstream, b"b"), C, None)
    rests = [there.open(key=KEY, after=it.id).ended().data for it in first.ended().events(3)]
    assert rests == [["b", "c"], ["c"], []]


def test_a_stream_that_ends_early_because_it_was_stopped_is_not_whole(here, script):
    first = here.open()
    script.send(A)
    first.events(1)
    here.open(f"DELETE /jobs/{first.job_id}").ended()
    script.send(None)
    assert error_of(first) == "job_cancelled"


def test_a_reader_misses_nothing_when_the_store_loses_the_job(serve, script, clock):
    store = MemoryStore()
    here, there = serve(store=store), serve(store=store)
    first = here.open(key=KEY).begun()
    other = there.open(key=KEY).begun()
    for count, piece in enumerate((A, B), 1):
        script.send(piece)
        other.events(count)
    clock.advance(1)
    [table] = store.tables.values()
    table.forget(table.running[first.job_id])
    here.poll(first.job_id).ended()
    eventually(lambda: table.running)
    late = there.poll(first.job_id, after=other.events(1)[0].id)
    for count in (2, 3):
        script.send(b"data: %d\n\n" % count)
        late.events(count)
    script.send(None)
    assert other.ended().body == first.ended().body


def test_running_streams_count_against_the_memory_budget(serve, script):
    store = MemoryStore(100_000)
    here = serve(store=store)
    event = b"data: %b\n\n" % (b"x" * 40_000)
    olds = []
    for _ in range(2):
        script.send(event, None)
        olds.append(here.open().ended())
    first = here.open("POST /other")
    script.send(event)
    eventually(lambda: 410 in [here.poll(it.job_id).ended().status for it in olds])
    assert 80_000 < store.budget.used < 100_000
    script.send(event)
    eventually(lambda: script.send(A) or first.ending)
    assert error_of(first) == "job_result_too_large" and store.budget.growing == 0


@pytest.mark.parametrize("stack", ["wsgi"], indirect=True)
def test_no_error_event_is_joined_to_half_an_event(serve, script):
    store = MemoryStore(5 * PIECE_BYTES)
    here, there = serve(store=store), serve(store=store)
    first = here.open(key=KEY).begun()
    script.send(event := b"data: %b\n\n" % (b"x" * 2 * PIECE_BYTES))
    there.open(key=KEY).until(lambda it: len(it.body) > len(event))
    behind = there.open(key=KEY, stalls=True).until(lambda it: it.body)
    script.send(event, event, None)
    first.ended()
    behind.is_stalled = False
    assert b"event: error" not in behind.ended("cut").body
