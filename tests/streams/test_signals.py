"""Workers that are stopped and killed in the middle of a stream."""

import pytest

from longrun.client import Client, NoStream
from tests.processes.deployment import LEASE, Deployment
from tests.streams.relay import cutting_relay


def test_a_stream_outlives_a_stop_signal_and_a_kill_breaks_it(tmp_path, sqlite_url, cleanup):
    site = cleanup.enter_context(Deployment(tmp_path, sqlite_url, __package__))
    stopped, killed, other = site.start_many(3, lease=LEASE)

    def events_from(worker):
        relay = cleanup.enter_context(cutting_relay([worker.port] + [other.port] * 99, 9999, 9999))
        events = cleanup.enter_context(Client(relay.url)).stream("POST", "/chat")
        assert [next(events).data for _ in range(5)]
        return events

    events = events_from(stopped)
    stopped.process.terminate()
    assert len(list(events)) == 25

    events = events_from(killed)
    killed.kill()
    with pytest.raises(NoStream) as raised:
        list(events)
    assert raised.value.response.json()["error"] == "job_interrupted"
