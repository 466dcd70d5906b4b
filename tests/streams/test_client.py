"""The client, given a `Last-Event-ID` to begin after."""

import httpx2
import pytest

from longrun.client import Client
from tests.streams.stacks import SSE

JOB = "a" * 32
LIVE = {"x-job-status": "running", "content-type": SSE, "content-location": f"/jobs/{JOB}"}


@pytest.mark.parametrize("cuts", [0, 1])
def test_it_never_goes_back_before_that_event_and_may_find_nothing_left(cuts):
    asked = []

    def answer(request):
        asked.append(request.headers.get("last-event-id"))
        if len(asked) <= cuts:
            return httpx2.Response(200, headers={"x-job-id": JOB, **LIVE})
        return httpx2.Response(204, headers={"x-job-id": JOB, "x-job-status": "completed"})

    with Client("http://127.0.0.1", transport=httpx2.MockTransport(answer)) as client:
        assert not list(client.stream("GET", f"/jobs/{JOB}", headers={"Last-Event-ID": "7"}))
    assert asked == ["7"] * (cuts + 1)
