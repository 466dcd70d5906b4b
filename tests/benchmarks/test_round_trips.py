"""Over a real network only round trips count, and their number does not depend on the machine."""

import asyncio
import statistics
from contextlib import closing

import pytest

from benchmarks.apps.calling import ORDER, TOKEN, call_asgi, call_wsgi, keyed
from benchmarks.apps.desk import asgi_app, wsgi_app
from benchmarks.harness import Store, settled
from benchmarks.harness.distance import Network
from longrun import Limit, Longrun, Route, asgi, bearer_token, wsgi

LIMITS = [Limit("999/hour", per=per) for per in ("ip", "account", "credential")]


@pytest.mark.parametrize("kind", ["redis", "postgres"])
def test_three_limits_share_a_trip_and_a_job_takes_two_and_its_replay_one(kind, request):
    network, settings = Network(), {"routes": [Route("POST /orders")], "limits": LIMITS}

    async def usual_trips(call, app, keys):
        counts = []  # The first request connects, and any may meet a sweep.
        for key in keys:
            before = network.trips
            reply = await settled(call(app, "POST", "/orders", keyed(key), ORDER))
            assert reply.status == 200 and reply.header("x-ratelimit-remaining")
            counts.append(network.trips - before)
        return statistics.median(counts)

    async def main(call, app, keys):
        return [await usual_trips(call, app, keys), await usual_trips(call, app, keys)]

    with (
        network.to(Store(kind, request.getfixturevalue(f"{kind}_url"))) as distant,
        closing(Longrun(distant.url, identify=bearer_token({TOKEN: "acme"}), **settings)) as lr,
    ):
        assert asyncio.run(main(call_asgi, asgi.LongrunMiddleware(asgi_app, lr), range(7))) == [
            3,
            2,
        ]
        assert asyncio.run(main(call_wsgi, wsgi.LongrunMiddleware(wsgi_app, lr), range(7, 14))) == [
            3,
            2,
        ]
