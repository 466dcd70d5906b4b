"""Rare turns, in which a stream might lose an event, repeat one or pass for whole."""

from longrun.http.event_ids import Labeller, error_event
from tests.http.harness import KEY, on_memory
from tests.streams.test_rules import A, C, error_of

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
